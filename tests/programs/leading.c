// Built with -pg -mfentry, its functions begin with a call. So does the assembly, after one push.
#include "common.h"

static volatile long bias;

FN long many(long a, long b, long c, long d, long e, long f, long on_stack, const char *text)
{
	return a + b + c + d + e + f + on_stack + *text + bias;
}

FN long single(long x)
{
	return x + bias;
}

long pushing(long x);
__asm__(".text\n.balign 16\n.type pushing, @function\npushing: .cfi_startproc\n"
	"push %rbx; .cfi_adjust_cfa_offset 8; call single; add $1, %rax; pop %rbx; .cfi_adjust_cfa_offset -8; ret\n"
	".cfi_endproc\n.size pushing, . - pushing\n.balign 16\n");

int main(void)
{
	long sum = 0;
	for (long i = 0; i < 3; i++)
		sum += many(i, 0, 0, 0, 0, 0, 10 * i, "A") + pushing(i);
	printf("%ld\n", sum);
	return 0;
}
