// Descends 200,000 small frames twice.
#define _GNU_SOURCE
#include <stdio.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

FN long bottom(long x)
{
	KEEP(x);
	return x + 1000;
}
FN long descend(long n)
{
	long r = n > 1 ? descend(n - 1) : bottom(n);
	KEEP(r);
	return r + 1;
}
FN void show(long x)
{
	printf("%ld\n", x);
	KEEP(x);
}
int main(void)
{
	show(descend(200000));
	show(descend(200000));
	return 0;
}
