// Serves argv[1] requests that are all alike, each of many short calls. With a second argument, another thread waits
// for so many milliseconds in a call that a pause would start again, and the requests go on until that has ended.
#include <sys/epoll.h>

#include "common.h"

static volatile int has_waited = 1;

FN long mix(long x)
{
	for (int i = 0; i < 8; i++) {
		x = x * 31 % 100003;
		KEEP(x);
	}
	return x;
}

FN long scan(long x)
{
	for (int i = 0; i < 10; i++)
		x = mix(x + i);
	KEEP(x);
	return x;
}

// It ends in a tail call.
FN long request(long number)
{
	return scan(scan(number));
}

static void *wait_long(void *ms)
{
	struct epoll_event event;
	check(epoll_wait(epoll_create1(0), &event, 1, (int)(long)ms) == 0, "the wait times out");
	has_waited = 1;
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t waiter;
	if (argc > 2) {
		has_waited = 0;
		pthread_create(&waiter, NULL, wait_long, (void *)atol(argv[2]));
	}
	long sum = 0, count = atol(argv[1]);
	for (long i = 0; i < count; i++)
		sum += request(i);
	while (!has_waited)
		request(0);
	printf("%ld\n", sum);
}
