// Each mode first makes far more system calls than a budget lets the agent see, and then sleeps in the same call.
#define _GNU_SOURCE
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "asleep.h"

#define FN __attribute__((noinline, noipa))
#define STORM 50000
#define LONG_US 50000

_Atomic int sleeper_tid, handled;
int ends[2], other_ends[2], zero, word;
char byte;

FN void storm(void)
{
	for (int i = 0; i < STORM; i++)
		read(zero, &byte, 1);
}

static pthread_t start(void *(*body)(void *))
{
	pthread_t thread;
	pthread_create(&thread, NULL, body, NULL);
	return thread;
}

FN void *sleep_in_read(void *unused)
{
	int tid = gettid();
	storm();
	sleeper_tid = tid;
	read(ends[0], &byte, 1);
	return unused;
}

static void let_sleep(long number)
{
	await_sleep_in(&sleeper_tid, number);
	usleep(LONG_US);
}

static void one_long(void)
{
	pthread_t thread = start(sleep_in_read);
	let_sleep(SYS_read);
	write(ends[1], "x", 1);
	pthread_join(thread, NULL);
}

FN void handler(int signal)
{
	write(other_ends[1], "x", 1);
	handled = 1;
}

static void restart(void)
{
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
	pthread_t thread = start(sleep_in_read);
	let_sleep(SYS_read);
	pthread_kill(thread, SIGUSR1);
	while (!handled)
		usleep(100);
	let_sleep(SYS_read);
	write(ends[1], "x", 1);
	pthread_join(thread, NULL);
}

static void stuck(void)
{
	start(sleep_in_read);
	let_sleep(SYS_read);
}

FN void *sleep_on_word(void *unused)
{
	int tid = gettid();
	for (int i = 0; i < STORM; i++)
		syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, NULL);
	word = 2;
	sleeper_tid = tid;
	syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 2, NULL);
	return unused;
}

static void futex(void)
{
	pthread_t thread = start(sleep_on_word);
	let_sleep(SYS_futex);
	syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
	pthread_join(thread, NULL);
}

// It prints how often it slept.
static void naps(void)
{
	struct rusage before, after;
	struct timespec moment = {.tv_nsec = 1};
	long slept = 0;
	for (int i = 0; i < 5000; i++) {
		getrusage(RUSAGE_THREAD, &before);
		syscall(SYS_nanosleep, &moment, NULL);
		getrusage(RUSAGE_THREAD, &after);
		slept += after.ru_nvcsw - before.ru_nvcsw;
	}
	printf("%ld\n", slept);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {{"long", one_long}, {"restart", restart}, {"stuck", stuck}, {"futex", futex}, {"naps", naps}};
	pipe(ends);
	pipe(other_ends);
	zero = open("/dev/zero", O_RDONLY);
	for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++)
		if (!strcmp(argv[1], modes[i].name))
			modes[i].run();
	return 0;
}
