// Spins inside a restartable sequence until SIGTERM, and checks that it never runs there without being armed.
#include "common.h"

#include <sys/rseq.h>

static volatile sig_atomic_t stopping;

FN void spin(struct rseq *area)
{
	__asm__ goto(".pushsection __rseq_cs, \"aw\"\n.balign 32\n3: .long 0, 0\n.quad 1f, 2f - 1f, 4f\n.popsection\n"
		     "lea 3b(%%rip), %%rax\nmov %%rax, 8(%0)\n"
		     "1: cmpq $0, 8(%0)\njne 1b\n2: jmp %l[disarmed]\n.long 0x53053053\n4:\n"
		     :
		     : "r"(area)
		     : "rax", "memory", "cc"
		     : disarmed);
	return;
disarmed:
	check(0, "the sequence went on after an interruption");
}

static void stop(int signal)
{
	stopping = 1;
}

int main(void)
{
	signal(SIGTERM, stop);
	puts(__rseq_size ? "ready" : "unsupported");
	fflush(stdout);
	while (__rseq_size && !stopping)
		spin((struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset));
	puts("ok");
	return 0;
}
