// One sleep on each of the locks that every C library has. The last is ended by cancellation.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>

#include "asleep.h"

#define FN __attribute__((noinline, noipa))

pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER, later = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t settings = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t ready = PTHREAD_COND_INITIALIZER;
sem_t tokens;
_Atomic int other_tid, step;

FN void *other(void *unused)
{
	other_tid = syscall(SYS_gettid);
	pthread_mutex_lock(&guard);
	step = 1;
	pthread_cond_wait(&ready, &guard);
	pthread_mutex_unlock(&guard);
	pthread_mutex_lock(&later);
	pthread_mutex_unlock(&later);
	pthread_rwlock_rdlock(&settings);
	pthread_rwlock_unlock(&settings);
	sem_wait(&tokens);
	pause();
	return unused;
}

int main(void)
{
	pthread_t thread;
	void *result;
	sem_init(&tokens, 0, 0);
	pthread_mutex_lock(&guard);
	pthread_rwlock_wrlock(&settings);
	pthread_create(&thread, NULL, other, NULL);
	await_sleep_on(&other_tid, &guard);
	pthread_mutex_unlock(&guard);
	while (!step)
		usleep(100);
	await_sleep_in(&other_tid, SYS_futex);
	pthread_cond_signal(&ready);
	// The objects may be neighbours.
	while (sleeping_on(other_tid) - (unsigned long)&settings >= sizeof(settings))
		usleep(100);
	pthread_rwlock_unlock(&settings);
	while (sleeping_on(other_tid) - (unsigned long)&tokens >= sizeof(tokens))
		usleep(100);
	sem_post(&tokens);
	await_sleep_in(&other_tid, SYS_pause);
	pthread_cancel(thread);
	pthread_join(thread, &result);
	return result != PTHREAD_CANCELED;
}
