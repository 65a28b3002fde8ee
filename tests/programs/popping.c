// Functions that take their own arguments off the stack.
#include "common.h"

long hand_over(long value);
__asm__(".text\n.balign 16\n.type take_two, @function\ntake_two: .cfi_startproc\n"
	"mov 8(%rsp), %rax; sub 16(%rsp), %rax; ret $16\n.cfi_endproc\n.size take_two, . - take_two\n"
	".balign 16\n.type pass_on, @function\npass_on: .cfi_startproc\n"
	"incq 8(%rsp); jmp take_two\n.cfi_endproc\n.size pass_on, . - pass_on\n"
	".balign 16\n.type hand_over, @function\nhand_over: .cfi_startproc\n"
	"push $7; push %rdi; .cfi_adjust_cfa_offset 16; call take_two; .cfi_adjust_cfa_offset -16\n"
	"push $2; push %rax; .cfi_adjust_cfa_offset 16; call pass_on; .cfi_adjust_cfa_offset -16\n"
	"add $100, %rax; ret\n.cfi_endproc\n.size hand_over, . - hand_over\n.balign 16\n");

int main(void)
{
	for (int i = 0; i < 10; i++)
		check(hand_over(i) == i + 92, "result");
	return 0;
}
