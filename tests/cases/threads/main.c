// Every thread makes a handful of calls and ends.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

FN long step(long x)
{
	KEEP(x);
	return x * 3 % 10007;
}
FN void *worker(void *arg)
{
	long x = (long)arg;
	for (int i = 0; i < 5; i++)
		x = step(x + i);
	KEEP(x);
	return (void *)x;
}
int main(void)
{
	long sum = 0;
	for (long batch = 0; batch < 250; batch++) {
		pthread_t t[8];
		void *r;
		for (int i = 0; i < 8; i++)
			if (pthread_create(&t[i], 0, worker, (void *)(batch * 8 + i)))
				return 1;
		for (int i = 0; i < 8; i++) {
			pthread_join(t[i], &r);
			sum += (long)r;
		}
	}
	printf("%ld\n", sum);
	return 0;
}
