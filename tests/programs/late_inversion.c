// Takes many pairs of locks in one order, and only then one pair in both.
#include "common.h"

pthread_mutex_t first, second, others[120];

FN void nest(pthread_mutex_t *outer, pthread_mutex_t *inner)
{
	pthread_mutex_lock(outer);
	pthread_mutex_lock(inner);
	pthread_mutex_unlock(inner);
	pthread_mutex_unlock(outer);
	KEEP(outer);
}

static void *reverse(void *unused)
{
	nest(&second, &first);
	return unused;
}

int main(void)
{
	for (int i = 1; i < 120; i++)
		nest(&others[0], &others[i]);
	nest(&first, &second);
	pthread_t thread;
	pthread_create(&thread, NULL, reverse, NULL);
	return pthread_join(thread, NULL);
}
