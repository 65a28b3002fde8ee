// The holder keeps hot_lock for 5 ms after the waiter is asleep on it. Handshakes use no futex.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "asleep.h"

#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

pthread_mutex_t hot_lock = PTHREAD_MUTEX_INITIALIZER, quiet_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic int waiter_tid, held, finished;
long hot_count, quiet_count;

FN void slow_holder(int round)
{
	pthread_mutex_lock(&hot_lock);
	held = round;
	while (sleeping_on(waiter_tid) != (unsigned long)&hot_lock)
		usleep(50);
	usleep(5000);
	pthread_mutex_unlock(&hot_lock);
	KEEP(round);
}
FN void blocked_waiter(void)
{
	pthread_mutex_lock(&hot_lock);
	hot_count++;
	pthread_mutex_unlock(&hot_lock);
	__asm__ volatile("");
}
FN void quiet_user(void)
{
	pthread_mutex_lock(&quiet_lock);
	quiet_count++;
	pthread_mutex_unlock(&quiet_lock);
	__asm__ volatile("");
}
FN void *waiter_thread(void *p)
{
	waiter_tid = gettid();
	for (int round = 1; round <= 50; round++) {
		while (held != round)
			usleep(50);
		blocked_waiter();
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
	for (int round = 1; round <= 50; round++) {
		slow_holder(round);
		for (int i = 0; i < 2000; i++)
			quiet_user();
		while (finished != round)
			usleep(50);
	}
	pthread_join(t, 0);
	printf("%ld %ld\n", hot_count, quiet_count);
	return 0;
}
