// Hand-written context switches, on stacks that lie inside main's own frame.
#include "common.h"

__asm__(".text\n.globl switch_to\n.type switch_to, @function\nswitch_to:\n"
	"push %rbp\npush %rbx\npush %r12\npush %r13\npush %r14\npush %r15\n"
	"mov %rsp, (%rdi)\nmov %rsi, %rsp\n"
	"pop %r15\npop %r14\npop %r13\npop %r12\npop %rbx\npop %rbp\nret\n.size switch_to, .-switch_to\n.balign 16\n");
void switch_to(void **save, void *next);

static void *scheduler, *fibers[2];
static int current;
static volatile long sum;

FN void step(void)
{
	sum++;
}

FN void yield(void)
{
	switch_to(&fibers[current], scheduler);
	step();
	sum++;
}

FN void fiber(void)
{
	for (;;)
		yield();
}

FN void resume(int which)
{
	current = which;
	switch_to(&scheduler, fibers[which]);
	step();
	sum++;
}

int main(int argc, char **argv)
{
	_Alignas(16) void *stacks[2][4096];
	for (int i = 0; i < 2; i++) {
		stacks[i][4094] = (void *)fiber;
		fibers[i] = &stacks[i][4094 - 6];
	}
	for (int i = 0; i < (argc > 1 ? atoi(argv[1]) : 100); i++)
		resume(i % 2);
	printf("%ld\n", sum);
	return 0;
}
