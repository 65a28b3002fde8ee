// The callees touch few registers, so their callers keep values in all the rest.
#define _GNU_SOURCE
#include <stdio.h>
#define FN __attribute__((noinline, noipa))

volatile long ticks;
static __attribute__((noinline, noclone)) void tick(void)
{
	ticks++;
}
FN unsigned long stir_ints(unsigned long a)
{
	unsigned long b = a + 1, c = a + 2, d = a + 3, e = a + 4, f = a + 5, g = a + 6, h = a + 7, i = a + 8, j = a + 9,
		      k = a + 10, l = a + 11, m = a + 12;
	for (int n = 0; n < 10; n++) {
		tick();
		a += b;
		b ^= c;
		c += d;
		d ^= e;
		e += f;
		f ^= g;
		g += h;
		h ^= i;
		i += j;
		j ^= k;
		k += l;
		l ^= m;
		m += a * 3;
	}
	return a ^ b ^ c ^ d ^ e ^ f ^ g ^ h ^ i ^ j ^ k ^ l ^ m;
}
FN double stir_doubles(double a)
{
	double b = a + 1, c = a + 2, d = a + 3, e = a + 4, f = a + 5, g = a + 6, h = a + 7, i = a + 8, j = a + 9,
	       k = a + 10, l = a + 11, m = a + 12, o = a + 13, p = a + 14;
	for (int n = 0; n < 10; n++) {
		tick();
		a += b;
		b -= c;
		c += d;
		d -= e;
		e += f;
		f -= g;
		g += h;
		h -= i;
		i += j;
		j -= k;
		k += l;
		l -= m;
		m += o;
		o -= p;
		p += a;
	}
	return a + b + c + d + e + f + g + h + i + j + k + l + m + o + p;
}
int main(void)
{
	unsigned long x = 0;
	double y = 0;
	for (int i = 0; i < 500; i++) {
		x += stir_ints(i);
		y += stir_doubles(i);
	}
	printf("%lu %.1f %ld\n", x, y, ticks);
	return 0;
}
