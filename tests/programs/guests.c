// Threads that start together, and whose first calls are short, while main makes enough calls for some checkpoints.
#include "common.h"

enum {
	THREADS = 8,
	CALLS = 2500000,
};

static pthread_barrier_t gathering, barrier;

FN long tiny(long x)
{
	return x + 1;
}

FN void linger(long ticket)
{
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	KEEP(ticket);
}

// The test leaves it untraced, so that the calls of tiny() leave nothing on the stack.
FN void *guest(void *ticket)
{
	tiny(0);
	// The last to arrive goes on first, so the calls that stay on the stacks come in another order.
	pthread_barrier_wait(&gathering);
	tiny(1);
	linger((long)ticket);
	return NULL;
}

FN void churn(long calls)
{
	for (long i = 0; i < calls; i++)
		tiny(i);
}

int main(void)
{
	pthread_t threads[THREADS];
	pthread_barrier_init(&gathering, NULL, THREADS);
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (long i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, guest, (void *)i);
	pthread_barrier_wait(&barrier);
	churn(CALLS);
	churn(CALLS);
	churn(1);
	pthread_barrier_wait(&barrier);
	for (long i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
