// Makes each kind of descendant, both before and after it has become a daemon. Each of them calls work() once.
// With "stay", the daemon then prints its id, and runs until its input ends.
#define _GNU_SOURCE
#include <sched.h>
#include <spawn.h>

#include "common.h"

FN void work(const char *who)
{
	puts(who);
	fflush(stdout);
}

static void await(pid_t child)
{
	int status;
	check(waitpid(child, &status, 0) == child && status == 0, "a child failed");
}

static void make_descendants(char *program)
{
	char *arguments[] = {program, "replaced", NULL};
	pid_t child = fork();
	if (child == 0) {
		work("forked");
		execv(program, arguments);
		_exit(1);
	}
	await(child);
	check(posix_spawn(&child, program, NULL, NULL, arguments, environ) == 0, "posix_spawn");
	await(child);
}

static void outlive_parent(void)
{
	pid_t parent = getpid();
	if (fork())
		_exit(0);
	while (getppid() == parent)
		sched_yield();
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	if (!strcmp(mode, "replaced")) {
		work("replaced");
		return 0;
	}
	make_descendants(argv[0]);
	outlive_parent();
	setsid();
	outlive_parent();
	make_descendants(argv[0]);
	if (!strcmp(mode, "stay")) {
		printf("daemon %d\n", getpid());
		fflush(stdout);
		check(getchar() == EOF, "input");
	}
	work("daemon");
	return 0;
}
