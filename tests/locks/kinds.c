// Makes a second thread sleep once on each kind of lock.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "asleep.h"

#define FN __attribute__((noinline, noipa))

struct {
	int padding;
	struct shard {
		long count;
		pthread_mutex_t guard;
	} shards[2][2];
} table;
pthread_rwlock_t settings = PTHREAD_RWLOCK_INITIALIZER;
pthread_mutex_t nested = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, second;
pthread_cond_t ready;
sem_t tokens;
_Atomic int word, other_tid, step;

FN void *use_once(pthread_mutex_t *mutex)
{
	pthread_mutex_init(mutex, NULL);
	pthread_mutex_lock(mutex);
	pthread_mutex_unlock(mutex);
	pthread_mutex_destroy(mutex);
	return mutex;
}

FN void *other(void *unused)
{
	other_tid = gettid();
	pthread_rwlock_rdlock(&settings);
	pthread_rwlock_unlock(&settings);
	step = 1;
	sem_wait(&tokens);
	step = 2;
	while (!word)
		syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
	step = 3;
	struct timespec past = {0};
	if (pthread_mutex_trylock(&table.shards[1][0].guard) != EBUSY ||
	    pthread_mutex_timedlock(&table.shards[1][0].guard, &past) != ETIMEDOUT)
		abort();
	pthread_mutex_lock(&second);
	step = 4;
	pthread_cond_wait(&ready, &second);
	pthread_mutex_unlock(&second);
	return NULL;
}

// Until the other thread has got so far, and sleeps on a futex within the object.
FN void await(int wanted, void *object)
{
	while (step != wanted || !other_tid || sleeping_on(other_tid) - (unsigned long)object >= 56)
		usleep(100);
	usleep(2000);
}

int main(void)
{
	pthread_t thread;
	sem_init(&tokens, 0, 0);
	pthread_mutex_lock(&table.shards[1][0].guard);
	pthread_rwlock_wrlock(&settings);
	pthread_create(&thread, NULL, other, NULL);
	await(0, &settings);
	pthread_rwlock_unlock(&settings);
	await(1, &tokens);
	sem_post(&tokens);
	await(2, &word);
	word = 1;
	syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
	await(4, &ready);
	pthread_mutex_unlock(&table.shards[1][0].guard);
	usleep(50000);
	pthread_cond_signal(&ready);
	pthread_join(thread, NULL);
	for (int i = 0; i < 6; i++)
		(i < 3 ? pthread_mutex_lock : pthread_mutex_unlock)(&nested);
	use_once(use_once(malloc(sizeof(pthread_mutex_t))));
	return 0;
}
