// Keeps argv[1] threads alive at once, each having made one call.
#include "common.h"

static pthread_barrier_t barrier;

FN void *member(void *result)
{
	pthread_barrier_wait(&barrier);
	KEEP(result);
	return result;
}

int main(int argc, char **argv)
{
	int count = atoi(argv[1]);
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 65536);
	pthread_barrier_init(&barrier, NULL, count);
	for (int i = 0; i < count; i++)
		if (pthread_create(&threads[i], &small, member, NULL))
			return 1;
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	printf("%d\n", count);
	return 0;
}
