// A write barrier: each page faults on its first store of a round.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#define FN __attribute__((noinline, noipa))
#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")

char *heap;
volatile int faults;
FN void unprotect(char *p)
{
	mprotect((void *)((long)p & -4096), 4096, PROT_READ | PROT_WRITE);
	faults++;
}
FN void on_fault(int sig, siginfo_t *info, void *ctx)
{
	unprotect(info->si_addr);
	KEEP(sig);
}
FN long poke(volatile long *p, long v)
{
	*p = v;
	return p[1] + v * 3;
}
FN void written(void)
{
	__asm__ volatile("nop; nop; nop; nop; nop" ::: "memory");
}
int main(void)
{
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, 0);
	heap = mmap(0, 32 * 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long sum = 0;
	for (int round = 0; round < 5; round++) {
		mprotect(heap, 32 * 4096, PROT_READ);
		for (int i = 0; i < 128; i++) {
			sum += poke((long *)(heap + i * 1024), i + round);
			written();
		}
	}
	printf("%ld %d\n", sum, faults);
	return 0;
}
