// Many threads share a mutex, which is held for long twice.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

enum {
	THREADS = 32,
	REQUESTS = 300
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int served;

KEPT static void first(void)
{
	usleep(300 * 1000);
	asm volatile("");
}

KEPT static void second(void)
{
	usleep(200 * 1000);
	asm volatile("");
}

KEPT static void handle_request(void)
{
	pthread_mutex_lock(&mutex);
	int number = served++;
	if (number == THREADS * REQUESTS / 3)
		first();
	if (number == THREADS * REQUESTS / 2)
		second();
	pthread_mutex_unlock(&mutex);
}

static void *serve(void *unused)
{
	for (int i = 0; i < REQUESTS; i++) {
		handle_request();
		usleep(100);
	}
	return unused;
}

int main(void)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, serve, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
