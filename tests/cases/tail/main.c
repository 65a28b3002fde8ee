// Mutual tail recursion and dispatch through tail calls.
#define _GNU_SOURCE
#include <stdio.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

long route(long);
FN int is_odd(unsigned n);
FN int is_even(unsigned n)
{
	KEEP(n);
	return n ? is_odd(n - 1) : 1;
}
FN int is_odd(unsigned n)
{
	KEEP(n);
	return n ? is_even(n - 1) : 0;
}
FN long on_negative(long x)
{
	KEEP(x);
	return -x * 1000;
}
FN long on_positive(long x)
{
	KEEP(x);
	return x * 77 + 5;
}
long (*volatile handlers[])(long) = {on_negative, on_positive};
FN long dispatch(long x)
{
	return handlers[x & 1](x);
}
FN long after(long x)
{
	KEEP(x);
	return x % 1000003;
}
int main(void)
{
	long sum = is_even(100000);
	for (long i = -100; i < 300; i++)
		sum = after(sum + route(i) + dispatch(i));
	printf("%ld\n", sum);
	return 0;
}
