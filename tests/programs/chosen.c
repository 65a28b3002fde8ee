// An ifunc whose implementations have names of their own.
#include "common.h"

#include <stdbool.h>

static volatile bool fast = true;

FN static long sum_plainly(long x)
{
	return x + x;
}

FN static long sum_quickly(long x)
{
	return 2 * x;
}

static void *choose_sum(void)
{
	return fast ? sum_quickly : sum_plainly;
}

long sum(long x) __attribute__((ifunc("choose_sum")));

int main(void)
{
	for (long i = 0; i < 100; i++)
		check(sum(i) == 2 * i, "sum");
	return 0;
}
