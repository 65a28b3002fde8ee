// Starts processes in the way that argv[1] names.
#include "common.h"

#include <dlfcn.h>
#include <linux/sched.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/prctl.h>

static char stack[1 << 18] __attribute__((aligned(16)));

FN long work(long x)
{
	KEEP(x);
	return x * 7 % 1013;
}

FN int in_child(void *unused)
{
	return (int)work(1);
}

static void collect(pid_t child)
{
	int status;
	check(waitpid(child, &status, __WALL) == child && status == 7 << 8, "the child's status");
}

// The child's end closes the pipe, whoever its parent is.
static void clone_with(int flags)
{
	int ends[2];
	char byte;
	check(!pipe(ends), "pipe");
	pid_t child = clone(in_child, stack + sizeof(stack), flags, NULL);
	if (child < 0 && (errno == EPERM || errno == ENOSPC || errno == EINVAL))
		exit(77);
	if (flags & CLONE_PARENT) {
		close(ends[1]);
		check(!read(ends[0], &byte, 1), "the end of the pipe");
	} else {
		collect(child);
	}
	printf("%d\n", dup(0));
}

static void clone3_untraced(void)
{
	struct clone_args arguments = {.flags = CLONE_UNTRACED, .exit_signal = SIGCHLD};
	pid_t child = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
	if (child < 0)
		exit(77);
	if (!child)
		_exit(in_child(NULL));
	collect(child);
}

// Any signal that is pending makes the kernel begin a fork again.
static void fork_while_stopped_and_continued(int count)
{
	pid_t self = getpid(), stopper = fork();
	for (int i = 0; !stopper; i++) {
		kill(self, SIGSTOP);
		usleep(i * 37 % 200);
		if (kill(self, SIGCONT) || getppid() != self)
			_exit(0);
		usleep(i * 91 % 400);
	}
	for (int i = 0; i < count; i++) {
		pid_t child = fork();
		if (!child)
			_exit(in_child(NULL));
		collect(child);
	}
}

// Each grandchild has ended, and has not been collected, by the time that its parent does.
static void leave_orphans(void)
{
	for (int i = 0; i < 5; i++) {
		int ends[2];
		check(!pipe(ends), "pipe");
		pid_t child = fork(), orphan;
		if (!child) {
			siginfo_t info;
			if (!(orphan = fork()))
				_exit(0);
			waitid(P_PID, orphan, &info, WEXITED | WNOWAIT);
			_exit(write(ends[1], &orphan, sizeof(orphan)) > 0 ? 7 : 1);
		}
		check(read(ends[0], &orphan, sizeof(orphan)) == sizeof(orphan), "read");
		collect(child);
		while (!kill(orphan, 0))
			usleep(1000);
	}
	puts("no zombies");
}

static atomic_int must_stop, rounds;

static void on_signal(int signal)
{
	must_stop = (int)work(signal);
}

static int work_until_signalled(void *unused)
{
	signal(SIGUSR1, on_signal);
	for (long x = 0; !must_stop; rounds++)
		x = work(x + 1);
	return 7;
}

static int await_line(void *unused)
{
	char byte;
	check(read(0, &byte, 1) == 1, "read");
	return (int)work(1);
}

static void share_memory(void)
{
	pid_t child = clone(work_until_signalled, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);
	while (!rounds)
		sched_yield();
	puts("ready");
	getchar();
	kill(child, SIGUSR1);
	collect(child);
	puts("ok");
}

// The wait for a vfork's child cannot be interrupted.
static void *get_stuck(void *unused)
{
	pid_t child = vfork();
	if (!child) {
		printf("%d\n", getpid());
		pause();
	}
	waitpid(child, NULL, 0);
	return NULL;
}

static void echo_beside_stuck_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, get_stuck, NULL);
	while (getchar() != EOF)
		printf("%ld\n", work(1));
	pthread_join(thread, NULL);
}

// Every SIGUSR1 makes one call, whose result is printed.
static void serve(int generations)
{
	sigset_t wanted;
	int signal;
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGUSR1);
	sigprocmask(SIG_BLOCK, &wanted, NULL);
	for (int i = 0; i < 2 && generations; i++)
		if (!fork())
			serve(generations - 1);
	dprintf(1, "%d\n", getpid());
	while (!sigwait(&wanted, &signal))
		dprintf(1, "%ld\n", work(1));
}

static void load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	check(library && !dlclose(library), "dlopen");
}

// The child loads a library all the time, and the parent for each line.
static void load_in_both(const char *path)
{
	pid_t child = fork();
	while (!child)
		load(path);
	printf("%d\n", child);
	while (getchar() != EOF) {
		load(path);
		printf("%ld\n", work(1));
	}
	kill(child, SIGKILL);
}

int main(int argc, char **argv)
{
	const char *how = argv[1];
	setvbuf(stdout, NULL, _IONBF, 0);
	if (!strcmp(how, "clone")) {
		clone_with((int)strtoul(argv[2], NULL, 0));
	} else if (!strcmp(how, "clone3-untraced")) {
		clone3_untraced();
	} else if (!strcmp(how, "stop-continue")) {
		fork_while_stopped_and_continued(atoi(argv[2]));
	} else if (!strcmp(how, "adopt")) {
		prctl(PR_SET_CHILD_SUBREAPER, 1);
		execv(argv[2], argv + 2);
	} else if (!strcmp(how, "orphans")) {
		leave_orphans();
	} else if (!strcmp(how, "share")) {
		share_memory();
	} else if (!strcmp(how, "share-and-end")) {
		clone(await_line, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);
	} else if (!strcmp(how, "stuck")) {
		echo_beside_stuck_thread();
	} else if (!strcmp(how, "serve")) {
		serve(2);
	} else if (!strcmp(how, "load")) {
		load_in_both(argv[2]);
	}
	return 0;
}
