// Takes so many mutexes once each, at ever new addresses, and then a variable.
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

pthread_mutex_t lasting = PTHREAD_MUTEX_INITIALIZER;

int main(int argc, char **argv)
{
	long count = atol(argv[1]);
	pthread_mutex_t *mutexes =
		mmap(NULL, count * sizeof(*mutexes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (long i = 0; i < count; i++) {
		pthread_mutex_lock(&mutexes[i]);
		pthread_mutex_unlock(&mutexes[i]);
		if (i % 100)
			continue;
		pthread_mutex_lock(&lasting);
		pthread_mutex_unlock(&lasting);
	}
	return 0;
}
