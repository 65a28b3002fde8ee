// Requests with three stages of different lengths, after one deep recursion.
// Usage: stages COUNT
#include <stdlib.h>

#define FN __attribute__((noinline, noipa))

static volatile long sink;

static inline __attribute__((always_inline)) void work(int steps)
{
	for (int i = 0; i < steps; i++)
		sink += i;
}

FN void parse(void)
{
	work(300);
}

FN void lookup(void)
{
	work(230);
}

FN void reply(void)
{
	work(100);
}

FN void handle(void)
{
	parse();
	sink++;
}

FN void serve(long count)
{
	for (long n = 0; n < count; n++)
		handle();
	sink++;
}

FN void run_stages(long count)
{
	for (long n = 0; n < count; n++) {
		parse();
		lookup();
		reply();
	}
	sink++;
}

FN void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	work(100);
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? atol(argv[1]) : 1;
	descend(3000);
	serve(count);
	run_stages(count);
	return 0;
}
