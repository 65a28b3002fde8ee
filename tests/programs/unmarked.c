// Drives unmarked.S, and forks by the system call instruction there.
#include "common.h"

#include <sys/syscall.h>
#include <sys/wait.h>

int count_down(int), pick(long), by_pointer(int);
long bare_syscall(long number, long first, long second);
extern const unsigned char digits[6], __start_movable[];
int copied(void);

static int (*volatile indirect)(int) = by_pointer;

FN int in_child(void)
{
	return indirect(0) - 1000;
}

int main(void)
{
	for (int i = 0; i < 10; i++)
		printf("%d %d %d %d\n", count_down(3), pick(i % 2), indirect(i), digits[i % 6]);
	printf("%d %d\n", copied(), __start_movable[0]);
	fflush(stdout);
	if (!bare_syscall(SYS_fork, 0, 0))
		_exit(in_child());
	int status;
	wait(&status);
	return status;
}
