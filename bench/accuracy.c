// A parent of 100,000 short calls, several times over. Prints each parent's time by the program's own clock.
// Usage: accuracy STEPS, where STEPS sets the length of a short call.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long steps;

__attribute__((noinline)) long child(long x)
{
	for (long i = 0; i < steps; i++) {
		x *= x | 3;
		__asm__ volatile("" : "+r"(x));
	}
	return x;
}

__attribute__((noinline)) long parent(long x)
{
	for (int i = 0; i < 100000; i++)
		x = child(x);
	return x;
}

int main(int argc, char **argv)
{
	steps = argc > 1 ? atol(argv[1]) : 0;
	long x = 3;
	for (int round = 0; round < 9; round++) {
		struct timespec start, end;
		clock_gettime(CLOCK_MONOTONIC, &start);
		x = parent(x);
		clock_gettime(CLOCK_MONOTONIC, &end);
		printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
	}
	return x == 0;
}
