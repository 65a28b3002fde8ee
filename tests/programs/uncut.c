// Computes between system calls that any pending signal would cut short, and checks that none is.
// It goes on for the milliseconds that its argument gives, or else until its input ends.
#include "common.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum {
	SIZE = 1 << 18
};

static int sockets[2];
static atomic_int must_stop;

FN void compute(unsigned *seed)
{
	for (long i = rand_r(seed) % 200000; i > 0; i--)
		KEEP(i);
}

static void *send_all(void *unused)
{
	static char bytes[SIZE];
	for (unsigned seed = 1; !must_stop; compute(&seed))
		check(write(sockets[0], bytes, SIZE) == SIZE, "a write was cut short");
	close(sockets[0]);
	return unused;
}

static void *receive_all(void *unused)
{
	static char bytes[SIZE];
	long size;
	for (unsigned seed = 2; (size = recv(sockets[1], bytes, SIZE, MSG_WAITALL)); compute(&seed))
		check(size == SIZE, "a recv was cut short");
	return unused;
}

static void fork_and_wait(unsigned *seed)
{
	int status;
	pid_t child = fork();
	if (!child) {
		compute(seed);
		usleep(1);
		_exit(7);
	}
	check(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7, "a child went wrong");
}

static int input_has_ended(void)
{
	return poll(&(struct pollfd){.events = POLLIN}, 1, 0);
}

int main(int argc, char **argv)
{
	static char bytes[SIZE];
	long end_ns = argc > 1 ? now_ns() + atol(argv[1]) * 1000000 : 0;
	int zeros = open("/dev/zero", O_RDONLY), epoll = epoll_create1(0);
	check(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), "socketpair");
	pthread_t sender, receiver;
	pthread_create(&sender, NULL, send_all, NULL);
	pthread_create(&receiver, NULL, receive_all, NULL);
	check(write(1, "ready\n", 6) == 6, "write");

	for (unsigned seed = 3, round = 1; end_ns ? now_ns() < end_ns : !input_has_ended(); round++) {
		compute(&seed);
		check(read(zeros, bytes, SIZE) == SIZE, "a read was cut short");
		compute(&seed);
		check(epoll_wait(epoll, &(struct epoll_event){0}, 1, round % 16 == 0) == 0,
		      "epoll_wait was interrupted");
		if (round % 128 == 0)
			fork_and_wait(&seed);
	}
	must_stop = 1;
	pthread_join(sender, NULL);
	pthread_join(receiver, NULL);
	check(write(1, "done\n", 5) == 5, "write");
	return 0;
}
