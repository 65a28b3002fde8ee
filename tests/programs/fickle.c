// A thread keeps making system calls, while another installs a handler, sends it the signal, and ignores that again.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum {
	ROUNDS = 3000
};

static atomic_int handled, wrong, is_over, wants_child, has_child;
static char *stack_low, *stack_high;

__attribute__((noinline)) static void on_signal(int signal, siginfo_t *info, void *context)
{
	char *interrupted = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RSP];
	wrong += signal != SIGURG || info->si_value.sival_int != handled || interrupted < stack_low ||
		 interrupted > stack_high;
	handled++;
}

static void *keep_busy(void *unused)
{
	static char alternate[1 << 16];
	sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof(alternate)}, NULL);
	stack_low = (char *)__builtin_frame_address(0) - 65536;
	stack_high = __builtin_frame_address(0);
	// weft's agent takes its time over both of these. The first holds the thread there until it has been signalled.
	while (!is_over) {
		if (wants_child && !vfork()) {
			for (has_child = 1; wants_child;)
				usleep(10);
			_exit(0);
		}
		wait(NULL);
		execl("/", "/", NULL);
	}
	return unused;
}

int main(void)
{
	pthread_t busy;
	pthread_create(&busy, NULL, keep_busy, NULL);
	while (!*(char *volatile *)&stack_high)
		usleep(100);
	for (int round = 0; round < ROUNDS; round++) {
		has_child = 0;
		for (wants_child = round % 100 < 4; wants_child && !has_child;)
			usleep(10);
		int flags = SA_SIGINFO | (round & 1 ? SA_RESETHAND : 0) | (round & 2 ? SA_ONSTACK : 0);
		sigaction(SIGURG, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = flags}, NULL);
		pthread_sigqueue(busy, SIGURG, (union sigval){.sival_int = round});
		for (wants_child = 0; handled == round;)
			usleep(10);
		signal(SIGURG, SIG_DFL);
		usleep(100);
	}
	is_over = 1;
	pthread_join(busy, NULL);
	printf("%d handled, %d wrong\n", handled, wrong);
	return 0;
}
