// Two threads make enough calls with values to fill several chunks. It prints sums of what they passed and got.
#include <pthread.h>
#include <stdio.h>

enum {
	CALLS = 300000,
	PRIME = 1000003,
};

static _Atomic long firsts, seconds, results;

__attribute__((noipa)) static long mix(long step, long wild)
{
	return step % 3 ? step : wild / 7;
}

static void *work(void *seed)
{
	unsigned long wild = (unsigned long)seed;
	long sums[3] = {0};
	for (long step = -100; step < CALLS; step++) {
		wild = step % 5 ? wild * 6364136223846793005 + 1 : wild - 64;
		sums[0] += step;
		sums[1] += (long)wild % PRIME;
		sums[2] += mix(step, (long)wild) % PRIME;
	}
	firsts += sums[0];
	seconds += sums[1];
	results += sums[2];
	return NULL;
}

int main(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, work, &thread);
	work(NULL);
	pthread_join(thread, NULL);
	printf("%ld %ld %ld\n", firsts, seconds, results);
	return 0;
}
