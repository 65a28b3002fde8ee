// Ignored signals come while their thread makes system calls. Prints how often one cut another thread's wait short.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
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

static void do_nothing(int signal)
{
	(void)signal;
}

int main(void)
{
	signal(SIGUSR1, SIG_IGN);
	signal(SIGURG, do_nothing);
	signal(SIGURG, SIG_DFL);
	pthread_t waiter;
	pthread_create(&waiter, NULL, wait_for_ever, NULL);
	for (int i = 0; i < 100; i++) {
		pid_t child = fork();
		if (!child) {
			// weft has the parent under ptrace until the fork is over.
			usleep(5000);
			// The test has SIGHUP ignored from the start.
			const int ignored[] = {SIGUSR1, SIGURG, SIGWINCH, SIGHUP};
			kill(getppid(), ignored[i % 4]);
			_exit(0);
		}
		while (!waitpid(child, NULL, WNOHANG))
			;
	}
	printf("%d\n", interruptions);
	return 0;
}
