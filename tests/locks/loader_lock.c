// The slow callback stays 5 ms after the other thread is asleep on the loader's lock.
#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "asleep.h"

#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

_Atomic int waiter_tid, held, finished;
int visits;

FN int slow_callback(struct dl_phdr_info *info, size_t size, void *round)
{
	held = *(int *)round;
	while (!sleeping_on(waiter_tid))
		usleep(50);
	usleep(5000);
	return 1;
}
FN int quick_callback(struct dl_phdr_info *info, size_t size, void *p)
{
	visits++;
	return 1;
}
FN void slow_walker(int round)
{
	dl_iterate_phdr(slow_callback, &round);
	KEEP(round);
}
FN void blocked_walker(void)
{
	dl_iterate_phdr(quick_callback, 0);
	__asm__ volatile("");
}
FN void *waiter_thread(void *p)
{
	waiter_tid = gettid();
	for (int round = 1; round <= 20; round++) {
		while (held != round)
			usleep(50);
		blocked_walker();
		finished = round;
	}
	return p;
}
int main(void)
{
	pthread_t t;
	pthread_create(&t, 0, waiter_thread, 0);
	while (!waiter_tid)
		usleep(50);
	for (int round = 1; round <= 20; round++) {
		slow_walker(round);
		while (finished != round)
			usleep(50);
	}
	pthread_join(t, 0);
	printf("%d\n", visits);
	return 0;
}
