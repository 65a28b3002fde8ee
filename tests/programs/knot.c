// The last of many requests deadlocks. Meanwhile a signal interrupts its wait again and again, and then the process
// ends.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;
static sem_t has_outer, has_inner;

KEPT static void handle_request(int is_last)
{
	pthread_mutex_lock(&outer);
	if (is_last) {
		sem_post(&has_outer);
		sem_wait(&has_inner);
	}
	pthread_mutex_lock(&inner);
	pthread_mutex_unlock(&inner);
	pthread_mutex_unlock(&outer);
}

static void *serve(void *unused)
{
	for (int i = 0; i <= 1000; i++)
		handle_request(i == 1000);
	return unused;
}

KEPT static void *planted(void *unused)
{
	sem_wait(&has_outer);
	pthread_mutex_lock(&inner);
	sem_post(&has_inner);
	pthread_mutex_lock(&outer);
	return unused;
}

static void ignore(int number)
{
	(void)number;
}

int main(void)
{
	pthread_t server, other;
	sem_init(&has_outer, 0, 0);
	sem_init(&has_inner, 0, 0);
	signal(SIGUSR1, ignore);
	pthread_create(&server, NULL, serve, NULL);
	pthread_create(&other, NULL, planted, NULL);
	for (int i = 0; i < 4; i++) {
		usleep(200 * 1000);
		if (i)
			pthread_kill(server, SIGUSR1);
	}
	usleep(100 * 1000);
	return 0;
}
