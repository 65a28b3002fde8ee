// A function that goes on after a call that never returns, at a label which only its callee refers to.
#include "common.h"

long attempt(long x);
__asm__(".text\n.balign 16\n.type attempt, @function\nattempt:\n"
	"sub $136, %rsp; call give_up; ud2\n"
	".Llanding: lea 1(%rdi), %rax; add $136, %rsp; ret\n.size attempt, . - attempt\n"
	".balign 16\n.type give_up, @function\ngive_up:\n"
	"lea .Llanding(%rip), %rax; add $8, %rsp; jmp *%rax\n.size give_up, . - give_up\n.balign 16\n");

int main(void)
{
	for (long i = 0; i < 10; i++)
		printf("%ld\n", attempt(i));
	return 0;
}
