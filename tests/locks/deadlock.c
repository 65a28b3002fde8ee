// Two threads deadlock. Once both are asleep, a third ends the process: by SIGKILL, or by a handler in one of them.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>

#include "asleep.h"

#define FN __attribute__((noinline, noipa))

pthread_mutex_t first, second;
pthread_t main_thread;
_Atomic int main_tid, other_tid;

FN void give_up(int signal)
{
	write(2, "stuck\n", 6);
	kill(getpid(), SIGKILL);
}

FN void *other(void *unused)
{
	pthread_mutex_lock(&second);
	other_tid = gettid();
	pthread_mutex_lock(&first);
	return unused;
}

FN void *watchdog(void *by_handler)
{
	while (sleeping_on(main_tid) != (unsigned long)&second || sleeping_on(other_tid) != (unsigned long)&first)
		usleep(100);
	usleep(20000);
	if (by_handler)
		pthread_kill(main_thread, SIGUSR1);
	else
		kill(getpid(), SIGKILL);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	signal(SIGUSR1, give_up);
	main_thread = pthread_self();
	main_tid = gettid();
	pthread_mutex_lock(&first);
	pthread_create(&thread, NULL, other, NULL);
	while (!other_tid)
		usleep(100);
	pthread_create(&thread, NULL, watchdog, argv[1]);
	pthread_mutex_lock(&second);
	return 0;
}
