// Children end while their parent makes system calls. Prints how often that cut another thread's wait short.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int interruptions;

static void *wait_for_ever(void *unused)
{
	for (int epoll = epoll_create1(0);;)
		interruptions += epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) < 0;
	return unused;
}

int main(void)
{
	pthread_t waiter;
	pthread_create(&waiter, NULL, wait_for_ever, NULL);
	for (int i = 0; i < 100; i++) {
		pid_t child = fork();
		if (!child)
			_exit(usleep(1000));
		while (!waitpid(child, NULL, WNOHANG))
			;
	}
	printf("%d\n", interruptions);
	return 0;
}
