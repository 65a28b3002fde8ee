// Spends three parts of its CPU time in a hot, short function and one part in a long one, and then sleeps. With
// argv[1], it goes on for so many milliseconds of CPU time, and with argv[2], `slow` gets so many parts.
#include <time.h>

#include "common.h"

enum {
	STEPS = 30,
	CALLS = 10000
};

static inline long spin(long x, long steps)
{
	for (long i = 0; i < steps; i++) {
		x = x * 31 % 100003;
		KEEP(x);
	}
	return x;
}

FN long hash(long x)
{
	return spin(x, STEPS);
}

FN long lookup(long x)
{
	for (int i = 0; i < 3 * CALLS; i++)
		x = hash(x);
	KEEP(x);
	return x;
}

FN long slow(long x, long parts)
{
	return spin(x, parts * CALLS * STEPS);
}

FN void nap(void)
{
	check(usleep(200000) == 0, "the sleep is whole");
}

int main(int argc, char **argv)
{
	long x = 1, ms = argc > 1 ? atol(argv[1]) : 1000, parts = argc > 2 ? atol(argv[2]) : 1;
	while (clock() < ms * (CLOCKS_PER_SEC / 1000))
		x = slow(lookup(x), parts);
	nap();
	return !x;
}
