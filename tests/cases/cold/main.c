// Rare paths are moved out of line; some return from there and some rejoin.
#define _GNU_SOURCE
#include <stdio.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

volatile long complaints;
FN __attribute__((cold)) long complain(long x)
{
	complaints += x;
	return x / 2;
}
FN long accept_value(long x)
{
	KEEP(x);
	return x * 3 + 1000;
}
FN long rejoin(long x)
{
	if (x % 10 == 0)
		x += complain(x);
	x = accept_value(x);
	KEEP(x);
	return x;
}
FN long bail_out(long x)
{
	if (x % 25 == 0) {
		long r = complain(x);
		complaints ^= r;
		return r - 1;
	}
	return x * x;
}
int main(void)
{
	long sum = 0;
	for (long i = 0; i < 1000; i++) {
		sum += rejoin(i) + bail_out(i);
		KEEP(i);
	}
	printf("%ld %ld\n", sum, complaints);
	return 0;
}
