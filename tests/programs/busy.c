// Keeps threads, signals, short-lived threads and blocked system calls going, and checks its own work.
// It runs until its stdin closes, or for argv[1] rounds, and then prints "ok".
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/time.h>

#include "common.h"

static atomic_int stopping;
static long rounds = -1;
static int stop_pipe[2];

FN long tiny(long x)
{
	KEEP(x);
	return x + 1;
}

FN long pick(long x)
{
	switch (x & 7) {
	case 0:
		return tiny(x);
	case 1:
		return x * 5;
	case 2:
		return x ^ 0x55;
	case 3:
		return x;
	case 4:
		return x - 7;
	default:
		return tiny(x * 3);
	}
}

long (*volatile indirect)(long) = pick;

FN long forward(long x)
{
	return indirect(x);
}

FN long checksum(void)
{
	long sum = 0;
	for (long i = 0; i < 1000; i++)
		sum = sum * 31 % 1000003 + forward(i);
	return sum;
}

static long expected;

FN void on_timer(int signal)
{
	check(forward(1) == 5, "handler");
}

FN void *once(void *unused)
{
	check(checksum() == expected, "checksum");
	return NULL;
}

static void allow_timer(int how)
{
	sigset_t timer;
	sigemptyset(&timer);
	sigaddset(&timer, SIGALRM);
	pthread_sigmask(how, &timer, NULL);
}

FN void *compute(void *unused)
{
	allow_timer(SIG_UNBLOCK);
	for (long i = 0; i != rounds && !stopping; i++)
		once(NULL);
	return NULL;
}

FN void *churn(void *unused)
{
	while (!stopping) {
		pthread_t thread;
		check(!pthread_create(&thread, NULL, once, NULL) && !pthread_join(thread, NULL), "thread");
		struct timespec nap = {0, 200000};
		check(nanosleep(&nap, NULL) == 0, "nanosleep was interrupted");
	}
	return NULL;
}

FN void *wait_in_epoll(void *unused)
{
	struct epoll_event event = {EPOLLIN};
	int fd = epoll_create1(0);
	epoll_ctl(fd, EPOLL_CTL_ADD, stop_pipe[0], &event);
	while (epoll_wait(fd, &event, 1, -1) != 1)
		check(getenv("EPOLL_MAY_BE_INTERRUPTED") != NULL, "epoll_wait was interrupted");
	return NULL;
}

FN void *wait_in_syscall(void *unused)
{
	struct pollfd stop = {stop_pipe[0], POLLIN};
	check(syscall(SYS_poll, &stop, 1, -1) == 1, "poll was interrupted");
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc > 1)
		rounds = atol(argv[1]);
	expected = checksum();
	check(!pipe(stop_pipe), "pipe");
	allow_timer(SIG_BLOCK);
	struct sigaction action = {.sa_handler = on_timer, .sa_flags = SA_RESTART};
	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
	void *(*jobs[])(void *) = {compute, compute, churn, wait_in_epoll, wait_in_syscall};
	pthread_t threads[5];
	for (int i = 0; i < 5; i++)
		pthread_create(&threads[i], NULL, jobs[i], NULL);
	puts("ready");
	fflush(stdout);
	char byte;
	if (rounds < 0)
		check(read(0, &byte, 1) == 0, "read was interrupted");
	for (int i = 0; i < 5; i++) {
		if (rounds < 0 || i == 2) {
			stopping = 1;
			check(write(stop_pipe[1], "", 1) == 1, "write");
		}
		pthread_join(threads[i], NULL);
	}
	sigaction(SIGALRM, NULL, &action);
	check(action.sa_handler == on_timer, "sigaction");
	puts("ok");
	return 0;
}
