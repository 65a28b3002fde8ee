// Handles requests that take no time, except for one that takes 50 ms.
// Usage: requests COUNT SLOW [long|usr1|crash|worker]. The last says what else happens at the slow one.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define FN __attribute__((noinline, noipa))

static volatile long sink;
static const char *extra = "";

FN void parse(long n)
{
	sink += n;
}

FN void fetch(void)
{
	for (int i = 0; i < 100; i++)
		parse(i);
	usleep(1000);
	sink++;
}

static inline __attribute__((always_inline)) void await_snapshot(void)
{
	while (access("test.1.trace", F_OK))
		usleep(1000);
}

FN void slow_path(void)
{
	for (int i = 0; i < 50; i++)
		fetch();
	if (!strcmp(extra, "long"))
		usleep(500000);
	if (!strcmp(extra, "usr1")) {
		kill(getppid(), SIGUSR1);
		await_snapshot();
	}
	if (!strcmp(extra, "crash") || (!strcmp(extra, "worker") && !fork()))
		raise(SIGSEGV);
	// Before Linux 6.15, how a process ended can be seen only until it is collected.
	if (!waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT)) {
		await_snapshot();
		wait(NULL);
	}
}

FN void handle(long n, long slow)
{
	parse(n);
	if (n == slow)
		slow_path();
	parse(n);
	sink++;
}

FN void serve(long count, long slow)
{
	for (long n = 0; n < count; n++)
		handle(n, slow);
	sink++;
}

int main(int argc, char **argv)
{
	extra = argc > 3 ? argv[3] : "";
	serve(atol(argv[1]), atol(argv[2]));
	puts("done");
	return 0;
}
