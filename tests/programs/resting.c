// resting ROUNDS SLEEPERS NAPPERS: hot functions run while some threads sleep throughout, and others keep waking to
// call them too. Prints how many of the first were woken meanwhile, and how many results were wrong.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

static int epoll;
static atomic_int asleep, disturbed, wrong, is_over;

__attribute__((noipa)) static unsigned stir(unsigned x)
{
	for (int i = 0; i < 3 + (int)(x & 1); i++)
		x = x * 69069 + 1;
	return x;
}

__attribute__((noipa)) static unsigned blend(unsigned x)
{
	return stir(x) ^ stir(x + 1);
}

static long sleeps(void)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static void *sleep_throughout(void *unused)
{
	asleep++;
	long before = sleeps();
	epoll_wait(epoll, &(struct epoll_event){0}, 1, 600000);
	// The kernel may sleep for a lock as well.
	disturbed += sleeps() - before > 3;
	return unused;
}

static void *nap(void *unused)
{
	for (unsigned expected = blend(7); !is_over; usleep(20))
		wrong += blend(7) != expected;
	return unused;
}

int main(int count, char **arguments)
{
	long rounds = atol(arguments[1]);
	int sleepers = atoi(arguments[2]), all = sleepers + atoi(arguments[count - 1]), end = eventfd(0, 0);
	epoll = epoll_create1(0);
	epoll_ctl(epoll, EPOLL_CTL_ADD, end, &(struct epoll_event){.events = EPOLLIN});
	pthread_t *threads = calloc((size_t)all, sizeof(*threads));
	for (int i = 0; i < all; i++)
		pthread_create(&threads[i], NULL, i < sleepers ? sleep_throughout : nap, NULL);
	while (asleep < sleepers)
		usleep(1000);
	unsigned sum = 0;
	for (long i = 0; i < rounds; i++)
		sum += blend((unsigned)i);
	is_over = 1;
	eventfd_write(end, 1);
	for (int i = 0; i < all; i++)
		pthread_join(threads[i], NULL);
	free(threads);
	printf("%u, %d disturbed, %d wrong\n", sum, disturbed, wrong);
	return 0;
}
