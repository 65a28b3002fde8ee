#include <pthread.h>

#include "_cgo_export.h"

__attribute__((noinline, noipa)) long c_after(long n)
{
	return n + 1;
}

__attribute__((noinline, noipa)) long c_down(long depth, long fail)
{
	return c_after(goDown(depth, fail)) + 1;
}

static void *c_thread(void *unused)
{
	return (void *)c_down(1, 0) + (long)unused;
}

long c_threads(void)
{
	long sum = 0;
	for (int i = 0; i < 3; i++) {
		pthread_t thread;
		void *result;
		pthread_create(&thread, NULL, c_thread, NULL);
		pthread_join(thread, &result);
		sum += (long)result;
	}
	return sum;
}
