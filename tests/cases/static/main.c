// Calls one recursive function before, during and after main.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

FN long fib(int n)
{
	if (n < 2)
		return n;
	long a = fib(n - 1), b = fib(n - 2);
	KEEP(b);
	return a + b;
}
FN __attribute__((constructor)) void early(void)
{
	printf("%ld\n", fib(5));
	__asm__ volatile("");
}
FN void late(void)
{
	printf("%ld\n", fib(5));
	__asm__ volatile("");
}
FN void *worker(void *p)
{
	return (void *)(fib(12) + 1);
}
int main(void)
{
	pthread_t t;
	void *r;
	atexit(late);
	pthread_create(&t, 0, worker, 0);
	long mine = fib(12);
	pthread_join(t, &r);
	printf("%ld %ld\n", mine, (long)r);
	return 0;
}
