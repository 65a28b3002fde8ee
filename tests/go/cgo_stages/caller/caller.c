/* Calls Go's sum N times from the main thread, then N times from a new thread.
 *
 *   go build -buildmode=c-archive -o sum.a .
 *   gcc -O2 -o cgo_stages caller/caller.c sum.a -lpthread
 *   ./cgo_stages [N]
 *
 * Each total is N. The very first call also waits for the Go runtime to start.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

extern int sum(int a, int b);

static int n = 1000;

static double now_ns(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

__attribute__((noinline)) void *caller(void *name)
{
	double start = now_ns();
	int total = sum(0, 1);
	double first = now_ns();
	for (int i = 1; i < n; i++)
		total = sum(total, 1);
	double end = now_ns();
	printf("%s: total %d, first call %.0f ns, later calls %.0f ns each\n", (char *)name, total, first - start,
	       (end - first) / (n - 1));
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	if (argc > 1)
		n = atoi(argv[1]);
	if (n < 2) {
		fprintf(stderr, "N must be at least 2\n");
		return 2;
	}
	caller("main");
	if (pthread_create(&thread, NULL, caller, "pthread"))
		return 1;
	return pthread_join(thread, NULL);
}
