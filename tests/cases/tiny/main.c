// Leaf functions shorter than a five-byte jump.
#define _GNU_SOURCE
#include <stdio.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

FN void nothing(void)
{
	__asm__ volatile("");
}
FN int zero(void)
{
	__asm__ volatile("");
	return 0;
}
FN int same(int x)
{
	KEEP(x);
	return x;
}
FN int next(int x)
{
	__asm__ volatile("");
	return x + 1;
}
FN int load(volatile int *p)
{
	return *p;
}
FN void store(volatile int *p, int x)
{
	*p = x;
}
int (*volatile indirect)(int) = next;
int main(void)
{
	int cell = 0;
	long sum = 0;
	for (int i = 0; i < 1000; i++) {
		nothing();
		store(&cell, next(i));
		sum += load(&cell) + same(i) + indirect(i);
		if (i % 4 == 0)
			sum += zero();
	}
	printf("%ld\n", sum);
	return 0;
}
