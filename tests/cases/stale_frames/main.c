// Calls that the stack pointer alone would place wrongly.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#define FN __attribute__((noinline, noipa))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static jmp_buf landing;
static volatile long total;

FN void jump_out(void)
{
	longjmp(landing, 1);
}
FN void many_arguments(long a, long b, long c, long d, long e, long f, long g, long h)
{
	total += a + b + c + d + e + f + g + h;
}

// The stack arguments put many_arguments below the abandoned frame of jump_out.
FN void after_longjmp(void)
{
	if (!setjmp(landing))
		jump_out();
	many_arguments(1, 2, 3, 4, 5, 6, 7, 8);
	NO_TAIL_CALL();
}

FN void on_signal(int sig)
{
	total += sig;
}
FN void still_inside(void)
{
	total++;
}

// The handler runs on a stack that lies above this live frame.
FN void interrupted(void)
{
	raise(SIGUSR1);
	still_inside();
	NO_TAIL_CALL();
}

int main(void)
{
	char alternate[1 << 16];
	sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, 0);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, 0);
	for (int i = 0; i < 40; i++) {
		after_longjmp();
		interrupted();
	}
	printf("%ld\n", total);
	return 0;
}
