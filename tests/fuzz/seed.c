// The fuzzers' seeds are built from this: a little of everything that the planner treats specially.
#include <setjmp.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static jmp_buf way_back;
static volatile int total;

KEPT static int tiny(int n)
{
	return n;
}

KEPT static int fib(int n)
{
	return n < 2 ? total + n : fib(n - 1) + fib(n - 2);
}

KEPT static int raw_syscall(int number)
{
	long result = number ? SYS_getpid : SYS_gettid;
	__asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11", "memory");
	return result > 0;
}

static int (*volatile handler)(int) = tiny;

KEPT static int choose(int n)
{
	switch (n) {
	case 0:
		return fib(total + 5);
	case 1:
		return handler(n);
	case 2:
		return puts("two");
	case 3:
		return total * 7;
	case 4:
		return raw_syscall(total) + 1;
	case 5:
		longjmp(way_back, 1);
	default:
		return 0;
	}
}

static void tidy(const int *n)
{
	total = *n % 2;
}

int main(void)
{
	if (!setjmp(way_back)) {
		for (int i = 0;; i++) {
			__attribute__((cleanup(tidy))) int result = choose(i);
		}
	}
	if (fork())
		wait(NULL);
	return fib(3) < 0;
}
