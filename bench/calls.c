// Makes calls, and prints how many, and the threads' CPU time in nanoseconds.
// Usage: calls floor|leaf|pair|noise|text|fib|lock COUNT THREADS
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define KEEP(x) __asm__ volatile("" : "+r"(x))

static const char *mode;
static long count;
static _Atomic long calls, cpu_ns;

// uftrace patches only functions that begin with five bytes that it can move, so both start with a long nop.
#define ROOM() __asm__ volatile("nopl 1(%rax,%rax,1)")

__attribute__((noinline)) long leaf(long x)
{
	ROOM();
	KEEP(x);
	return x * 3 + 1;
}

__attribute__((noinline)) long pair(long x, long y)
{
	KEEP(x);
	return x * 3 + y;
}

// Returns the number of calls that it made.
__attribute__((noinline)) long fib(long n)
{
	ROOM();
	if (n < 2)
		return 1;
	long made = fib(n - 1) + fib(n - 2);
	KEEP(made);
	return made + 1;
}

static void *work(void *unused)
{
	long made = 0, x = 0;
	if (!strcmp(mode, "floor"))
		for (; made < count; made++)
			x += (long)(__rdtsc() + __rdtsc());
	else if (!strcmp(mode, "leaf"))
		for (; made < count; made++)
			x = leaf(x);
	else if (!strcmp(mode, "pair"))
		for (; made < count; made++)
			x += pair(made, made % 1024);
	else if (!strcmp(mode, "noise"))
		for (; made < count; made++)
			x = pair(x, made);
	else if (!strcmp(mode, "text"))
		for (; made < count; made++)
			x += pair((long)"/index.html", made);
	else if (!strcmp(mode, "lock"))
		for (pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; made < count; made++)
			x += pthread_mutex_lock(&mutex) + pthread_mutex_unlock(&mutex);
	else if (!strcmp(mode, "allocate"))
		for (; made < count; made++) {
			void *block = malloc(64);
			KEEP(block);
			free(block);
		}
	else if (!strcmp(mode, "syscall"))
		for (; made < count; made++)
			x += close(-1);
	else
		while (made < count)
			made += fib(25);
	KEEP(x);
	struct timespec used;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	cpu_ns += used.tv_sec * 1000000000 + used.tv_nsec;
	calls += made;
	return unused;
}

#ifdef XRAY
int __xray_log_select_mode(const char *mode), __xray_log_init_mode(const char *mode, const char *options);
int __xray_patch(void), __xray_log_finalize(void), __xray_log_flushLog(void);
#endif

int main(int argc, char **argv)
{
	pthread_t threads[64];
	int thread_count = argc == 4 ? atoi(argv[3]) : 0;
	if (thread_count < 1 || thread_count > 64)
		return 2;
	mode = argv[1];
	count = atol(argv[2]) / thread_count;
#ifdef XRAY
	__xray_log_select_mode("xray-fdr");
	__xray_log_init_mode("xray-fdr", "func_duration_threshold_us=0 buffer_size=1048576 buffer_max=64");
	__xray_patch();
#endif
	for (int i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
#ifdef XRAY
	__xray_log_finalize();
	__xray_log_flushLog();
#endif
	printf("%ld %ld\n", calls, cpu_ns);
	return 0;
}
