// Makes as many tiny calls as its argument says. With a second argument, it then sleeps for so many milliseconds.
#include "common.h"

static volatile long sum;

FN void tiny(long i)
{
	sum += i;
}

int main(int argc, char **argv)
{
	for (long i = 0, count = atol(argv[1]); i < count; i++)
		tiny(i);
	if (argc > 2)
		usleep((useconds_t)atoi(argv[2]) * 1000);
}
