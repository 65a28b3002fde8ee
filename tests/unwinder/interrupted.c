// Jumps out of a signal handler, with a C library whose signal trampoline has no unwind entry.
#include <signal.h>
#include <stdio.h>
#include <weft-unwind.h>

static weft_jmp_buf target;

static void handle(int number)
{
	weft_longjmp(target, number);
}

static void clean(int *value)
{
	printf("clean %d\n", *value);
}

static void crash(void)
{
	__builtin_trap();
}

static void (*volatile work)(void) = crash;

__attribute__((noinline)) static void guard(void)
{
	int value __attribute__((cleanup(clean))) = 7;
	work();
}

int main(void)
{
	signal(SIGILL, handle);
	if (!weft_setjmp(target))
		guard();
	puts("landed");
	return 0;
}
