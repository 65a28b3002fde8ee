// One short loop through every kind of stub, for a test to stop at each instruction. It checks its own work, until
// SIGTERM, and then prints "ok".
#include <setjmp.h>

#include "common.h"

__asm__(".text\n"
	// A jump table whose cases are too cramped for patches.
	".balign 16\n.type cramped, @function\ncramped: .cfi_startproc\n"
	"and $3, %edi; lea 5f(%rip), %rdx; movslq (%rdx,%rdi,4), %rcx; add %rdx, %rcx; mov $7, %eax; jmp *%rcx\n"
	"1: ret\n2: inc %eax; ret\n3: dec %eax; ret\n4: neg %eax; ret\n.cfi_endproc\n.size cramped, .-cramped\n"
	".section .rodata\n.balign 4\n5: .long 1b-5b, 2b-5b, 3b-5b, 4b-5b\n.text\n"
	// Its entry probe rides on the call, and its exit needs a hop.
	".balign 16\n.type leading, @function\nleading: .cfi_startproc\n"
	"push %rbx; .cfi_adjust_cfa_offset 8; call cramped; pop %rbx; .cfi_adjust_cfa_offset -8; ret\n"
	".cfi_endproc\n.size leading, .-leading\n"
	// A conditional tail call, and a loop back to the entry, with the carry flag live throughout.
	".type looping, @function\nlooping: .cfi_startproc\n"
	"dec %esi; jg looping; jc leading; mov $-1, %eax; ret\n.cfi_endproc\n.size looping, .-looping\n"
	".balign 16\n.type carrying, @function\ncarrying: .cfi_startproc\n"
	"mov $2, %esi; stc; jmp looping\n.cfi_endproc\n.size carrying, .-carrying\n.balign 32\n");
int carrying(int);

static volatile sig_atomic_t stopping;
static int (*volatile indirect)(int) = carrying;
static void *place[5];

FN int forward(int x)
{
	return indirect(x);
}

FN int into_libc(const char *text)
{
	return (int)strlen(text);
}

FN void leap(void)
{
	__builtin_longjmp(place, 1);
}

FN void on_signal(int signal)
{
	stopping |= signal == SIGTERM;
	check(forward(1) == 8, "handler");
}

int main(void)
{
	static const int expected[] = {7, 8, 6, -7};
	signal(SIGUSR1, on_signal);
	signal(SIGTERM, on_signal);
	puts("ready");
	fflush(stdout);
	for (volatile int i = 0; !stopping; i++) {
		check(forward(i) == expected[i & 3], "forward");
		check(into_libc("four") == 4, "strlen");
		if (!__builtin_setjmp(place))
			leap();
	}
	puts("ok");
	return 0;
}
