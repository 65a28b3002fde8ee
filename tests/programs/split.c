// A hot function that returns from its cold part, and then a slow one that ends in a tail call.
#include "common.h"

__asm__(".text\n.balign 16\n.type split, @function\nsplit: .cfi_startproc\n"
	"push %rbx; .cfi_adjust_cfa_offset 8; mov $1, %eax; jmp split.cold\n.cfi_endproc\n.size split, .-split\n"
	".balign 16\n.type split.cold, @function\nsplit.cold: .cfi_startproc; .cfi_adjust_cfa_offset 8\n"
	"add $1000, %eax; pop %rbx; .cfi_adjust_cfa_offset -8; ret\n.cfi_endproc\n.size split.cold, .-split.cold\n"
	".balign 16\n");
int split(void);

FN int nap(void)
{
	return usleep(20000);
}

int main(void)
{
	for (long i = 0; i < 200000000; i++)
		check(split() == 1001, "split");
	return nap();
}
