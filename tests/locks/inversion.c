// Two threads take strict turns, so the opposite lock orders never overlap.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#define FN __attribute__((noinline, noipa))

pthread_mutex_t lock_a = PTHREAD_MUTEX_INITIALIZER, lock_b = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t lock_c = PTHREAD_MUTEX_INITIALIZER, lock_d = PTHREAD_MUTEX_INITIALIZER;
_Atomic int turn;
long count;
#define NESTED(outer, inner)                                                                                           \
	pthread_mutex_lock(&outer);                                                                                    \
	pthread_mutex_lock(&inner);                                                                                    \
	count++;                                                                                                       \
	pthread_mutex_unlock(&inner);                                                                                  \
	pthread_mutex_unlock(&outer);                                                                                  \
	__asm__ volatile("")
FN void take_a_then_b(void)
{
	NESTED(lock_a, lock_b);
}
FN void take_b_then_a(void)
{
	NESTED(lock_b, lock_a);
}
FN void take_c_then_d(void)
{
	NESTED(lock_c, lock_d);
}
FN void *player(void *arg)
{
	long me = (long)arg;
	for (int i = 0; i < 10; i++) {
		while (turn != me)
			usleep(50);
		if (me)
			take_b_then_a();
		else
			take_a_then_b();
		take_c_then_d();
		turn = !me;
	}
	return 0;
}
int main(void)
{
	pthread_t t[2];
	for (long i = 0; i < 2; i++)
		pthread_create(&t[i], 0, player, (void *)i);
	for (int i = 0; i < 2; i++)
		pthread_join(t[i], 0);
	printf("%ld\n", count);
	return 0;
}
