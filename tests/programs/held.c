// Calls tiny() while a child of its own is its debugger, so that nothing else can pause it, until the file "first"
// appears. Then it prints how often.
// Usage: held [again|COUNT]. With "again", the debugger then leaves, and the calls go on until "second" appears.
// With COUNT, it just makes so many calls.
#include "common.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>

static volatile long calls;

FN void tiny(void)
{
	calls++;
}

static void call_until(const char *file)
{
	while (access(file, F_OK))
		for (int i = 0; i < 10000; i++)
			tiny();
}

// Returns a descriptor. The debugger leaves when that is closed.
static int start_debugger(void)
{
	int attached[2], leave[2];
	char byte = 0;
	check(!pipe(attached) && !pipe(leave), "pipe");
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (!fork()) {
		close(leave[1]);
		while (ptrace(PTRACE_SEIZE, getppid(), 0, 0))
			check(errno == EPERM, "ptrace");
		check(write(attached[1], &byte, 1) == 1, "write");
		_exit((int)read(leave[0], &byte, 1));
	}
	check(read(attached[0], &byte, 1) == 1, "read");
	return leave[1];
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? atol(argv[1]) : 0;
	for (long i = 0; i < count; i++)
		tiny();
	if (!count) {
		int debugger = start_debugger();
		call_until("first");
		if (argc > 1) {
			close(debugger);
			call_until("second");
		}
	}
	printf("%ld\n", calls);
	return 0;
}
