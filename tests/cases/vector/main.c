// Values travel in ymm registers, on the x87 stack and below the stack pointer.
#define _GNU_SOURCE
#include <immintrin.h>
#include <stdarg.h>
#include <stdio.h>
#define FN __attribute__((noinline, noipa))

FN __m256d blend(__m256d a, __m256d b, __m256d c, __m256d d, __m256d e, __m256d f, __m256d g, __m256d h)
{
	__asm__ volatile("");
	return a + b * c - d + e * f - g + h;
}
FN long double third(long double x)
{
	__asm__ volatile("");
	return x / 3;
}
FN double total(int n, ...)
{
	va_list ap;
	double s = 0;
	va_start(ap, n);
	while (n--)
		s += va_arg(ap, double);
	va_end(ap);
	return s;
}
FN long red_zone(long x)
{
	volatile long slot[14];
	for (int i = 0; i < 14; i++)
		slot[i] = x + i;
	return slot[0] * slot[13] + slot[x % 14];
}
int main(void)
{
	__m256d v = {0, 0, 0, 0};
	long double l = 0;
	double t = 0;
	long r = 0;
	for (int i = 0; i < 20000; i++) {
		__m256d k = {i, i + 1, i + 2, i + 3};
		v = blend(v, k, k + 1, k + 2, k + 3, k + 4, k + 5, k + 6);
		l += third(i);
		t += total(3, i * 0.5, 1.25, 2.0);
		r += red_zone(i);
	}
	printf("%.0f %.0f %.0f %.0f %.10Lf %.2f %ld\n", v[0], v[1], v[2], v[3], l, t, r);
	return 0;
}
