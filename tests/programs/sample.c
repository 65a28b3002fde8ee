// A small call tree with known counts, in two threads.
#include "common.h"

FN long leaf(long x)
{
	KEEP(x);
	return x * 3 % 1009;
}

FN long parse(long x)
{
	x = leaf(x) + leaf(x + 1);
	KEEP(x);
	return x;
}

FN long render(long x)
{
	x = leaf(x);
	KEEP(x);
	return x;
}

FN long recurse(long depth)
{
	long x = depth ? recurse(depth - 1) : usleep(5000);
	KEEP(x);
	return x + 1;
}

FN void *worker(void *unused)
{
	long x = 0;
	pthread_setname_np(pthread_self(), "renderer");
	for (int i = 0; i < 30; i++) {
		x += render(i);
		usleep(2000);
	}
	return (void *)x;
}

int main(int argc, char **argv)
{
	long x = 0;
	for (int i = 0; i < 100; i++)
		x += parse(i);
	x += recurse(4);
	pthread_t thread;
	pthread_create(&thread, NULL, worker, NULL);
	pthread_join(thread, NULL);
	printf("%ld\n", x);
	return argc > 1 ? atoi(argv[1]) : 0;
}
