// Control flow that is easy to misread. It ends by faulting in a function's second instruction.
#define _GNU_SOURCE
#include <ucontext.h>

#include "common.h"

__asm__(".text\n.balign 16\n.type computed, @function\ncomputed: .cfi_startproc\n"
	"xor %eax, %eax; lea 1f(%rip), %rcx; lea (%rcx,%rdi,2), %rcx; jmp *%rcx\n"
	"1: inc %eax; inc %eax; inc %eax; inc %eax; ret\n.cfi_endproc\n.size computed, .-computed\n"
	".balign 16\n.type warn, @function\nwarn: .cfi_startproc\n"
	"mov $1, %eax; ud2; mov $2, %eax; ret\n.cfi_endproc\n.size warn, .-warn\n"
	".balign 16\n.type fault, @function\nfault: .cfi_startproc\n"
	"push %rbx; .cfi_adjust_cfa_offset 8; mov (%rdi), %ebx; call after; mov %ebx, %eax; pop %rbx\n"
	".cfi_adjust_cfa_offset -8; ret\n.cfi_endproc\n.size fault, .-fault\n.balign 32\n");
int computed(long), warn(void), fault(int *);

static volatile int sink;

FN void after(void)
{
	sink++;
}

FN int choose(int x)
{
	switch (x) {
	case 0:
		return sink = 3;
	case 1:
		return sink += 9;
	case 2:
		return sink ^= 5;
	case 3:
		return sink * 7;
	case 4:
		return sink--;
	default:
		return 0;
	}
}

FN int interpret(int x)
{
	static void *const labels[] = {&&even, &&odd};
	goto *labels[x & 1];
even:
	return sink + 2;
odd:
	return sink * 3;
}

static void step_over(int signal, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

int main(void)
{
	sigaction(SIGILL, &(struct sigaction){.sa_sigaction = step_over, .sa_flags = SA_SIGINFO}, NULL);
	for (int i = 0; i < 5; i++) {
		int sum = computed(i) + warn();
		after();
		sum += choose(i);
		after();
		sum += interpret(i);
		after();
		printf("%d\n", sum);
	}
	fflush(stdout);
	return fault(NULL) + 1;
}
