// Restartable sequences, laid out as librseq and tcmalloc do. Each commit faults once, and the handler then adds to the
// same counter, as a thread that preempted it would. So a sequence that is not aborted loses an update.
#include "common.h"

#include <stdbool.h>
#include <sys/mman.h>
#include <sys/rseq.h>

#ifndef DESCRIPTORS
#define DESCRIPTORS "__rseq_cs"
#endif

#define DESCRIBE ".pushsection " DESCRIPTORS ", \"aw\"\n.balign 32\n3: .long 0, 0\n.quad 1f, 2f - 1f, 4f\n.popsection\n"
#define ARM "lea 3b(%%rip), %%rax\nmov %%rax, 8(%0)\n"
#define INCREMENT "1: mov (%1), %%rax\nadd $1, %%rax\nmov %%rax, (%1)\n2:\n"
#define SIGNATURE ".long 0x53053053\n"
#define OPERANDS : : "r"(area), "r"(counter) : "rax", "memory", "cc"

enum {
	ROUNDS = 10,
	PAGE_SIZE = 4096
};

static long *shared;

// The handler is in a section of its own, with no symbol and no unwind entry.
FN bool apart(struct rseq *area, long *counter)
{
	__asm__ goto(DESCRIBE ARM INCREMENT ".pushsection __rseq_failure, \"ax\"\n.byte 0x0f, 0xb9, 0x3d\n" SIGNATURE
					    "4: jmp %l[aborted]\n.popsection\n" OPERANDS
		     : aborted);
	return true;
aborted:
	return false;
}

// The handler has a function's symbol, and starts the sequence again.
FN bool trampoline(struct rseq *area, long *counter)
{
	__asm__ volatile(DESCRIBE ".pushsection .text.unlikely, \"ax\"\n" SIGNATURE
				  ".type restart, @function\nrestart:\n4: jmp 5f\n.size restart, . - restart\n"
				  ".popsection\n.nops 5\n5:\n" ARM INCREMENT OPERANDS);
	return true;
}

// The signature is among the function's own instructions, and the commit is the last one before its return.
bool inside(struct rseq *area, long *counter);
__asm__(".text\n.balign 16\n.type inside, @function\ninside: .cfi_startproc\n" DESCRIBE
	"lea 3b(%rip), %rax\nmov %rax, 8(%rdi)\n1: mov (%rsi), %rcx\ninc %rcx\nmov $1, %eax\nmov %rcx, (%rsi)\n2: ret\n"
	".nops 4\n" SIGNATURE "4: xor %eax, %eax\nret\n.cfi_endproc\n.size inside, . - inside\n.balign 16\n");

// No descriptor is in the file.
FN bool improvised(struct rseq *area, long *counter)
{
	static struct rseq_cs descriptor;
	__asm__ goto("lea 1f(%%rip), %%rax\nmov %%rax, 8(%2)\nmovq $2f - 1f, 16(%2)\nlea 4f(%%rip), %%rax\n"
		     "mov %%rax, 24(%2)\nmov %2, 8(%0)\n" INCREMENT ".pushsection __rseq_failure, \"ax\"\n" SIGNATURE
		     "4: jmp %l[aborted]\n.popsection\n"
		     :
		     : "r"(area), "r"(counter), "r"(&descriptor)
		     : "rax", "memory", "cc"
		     : aborted);
	return true;
aborted:
	return false;
}

static void interfere(int signal)
{
	mprotect(shared, PAGE_SIZE, PROT_READ | PROT_WRITE);
	++*shared;
}

int main(void)
{
	bool (*const ways[])(struct rseq *, long *) = {apart, trampoline, inside, improvised};
	struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
	if (!__rseq_size)
		return 77;
	shared = mmap(NULL, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	signal(SIGSEGV, interfere);
	for (size_t way = 0; way < sizeof(ways) / sizeof(*ways); way++) {
		long calls = 0;
		*shared = 0;
		for (int round = 0; round < ROUNDS; round++) {
			mprotect(shared, PAGE_SIZE, PROT_READ);
			for (calls++; !ways[way](area, shared);)
				calls++;
		}
		printf("%ld %ld\n", *shared, calls);
	}
	return 0;
}
