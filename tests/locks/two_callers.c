// One lock is taken from one place, at one depth, for two callers.
#include <pthread.h>

#define FN __attribute__((noinline, noipa))

pthread_mutex_t shared = PTHREAD_MUTEX_INITIALIZER;
volatile long total;

FN void add(long amount)
{
	pthread_mutex_lock(&shared);
	total += amount;
	pthread_mutex_unlock(&shared);
	total++;
}

FN void first(void)
{
	add(1);
	total++;
}

FN void second(void)
{
	add(2);
	total++;
}

int main(void)
{
	for (int i = 0; i < 100; i++)
		(i % 10 < 3 ? first : second)();
	return 0;
}
