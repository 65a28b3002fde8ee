// work() is hot and short for argv[1] ms, and then rare and slow: for argv[2] ms, or until the file "enough" appears.
#include "common.h"

FN long work(long x, int is_slow)
{
	if (is_slow)
		usleep(5000);
	KEEP(x);
	return x * 7 % 1013;
}

FN void hot_phase(long ms)
{
	long x = 0;
	for (long end = now_ns() + ms * 1000000; now_ns() < end;)
		for (int i = 0; i < 10000; i++)
			x = work(x + i, 0);
}

FN void cool_phase(long ms)
{
	for (long end = now_ns() + ms * 1000000; now_ns() < end && access("enough", F_OK);) {
		work(1, 1);
		usleep(15000);
	}
}

int main(int argc, char **argv)
{
	check(argc == 3, "arguments");
	hot_phase(atol(argv[1]));
	cool_phase(atol(argv[2]));
}
