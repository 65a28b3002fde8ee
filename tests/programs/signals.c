// Handlers that look at where they interrupted. Every address must be the program's own.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include "common.h"

static volatile int samples, strangers, broken_backtraces, faults;
static volatile uintptr_t fault_pc;
static void *main_return;
static int *page;

// The load is the second instruction, so it lies inside the entry's patch.
__asm__(".text\n.globl load\n.type load, @function\nload:\n.cfi_startproc\n"
	"xor %eax, %eax\nload_instruction:\nmov (%rdi), %eax\ninc %eax\nret\n.cfi_endproc\n.size load, .-load\n.balign "
	"16\n");
int load(int *address);
extern char load_instruction[];

FN long leaf(long x)
{
	KEEP(x);
	return x + 1;
}

FN long middle(long x)
{
	return leaf(x) + leaf(x + 1);
}

static void check_backtrace(void)
{
	void *frames[32];
	int count = backtrace(frames, 32), found = 0;
	for (int i = 0; i < count; i++)
		found |= frames[i] == main_return;
	broken_backtraces += !found;
}

FN void on_timer(int signal, siginfo_t *info, void *context)
{
	Dl_info place;
	strangers += !dladdr((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP], &place);
	check_backtrace();
	samples += (int)leaf(0);
}

FN void on_fault(int signal, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	fault_pc = (uintptr_t)registers[REG_RIP];
	check_backtrace();
	// The first time the instruction is run again. The second time it is skipped.
	if (faults++ == 0) {
		mprotect(page, 4096, PROT_READ);
	} else {
		registers[REG_RIP] += 2;
		registers[REG_RAX] = 41;
	}
}

int main(void)
{
	main_return = __builtin_return_address(0);
	check_backtrace();
	page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
	int resumed = load(page), skipped = load(NULL);
	printf("resumed %d, skipped %d, at the load: %d\n", resumed, skipped, fault_pc == (uintptr_t)load_instruction);

	struct sigaction action = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO}, seen;
	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
	long rounds = 0;
	for (; samples < 2000; rounds++)
		if (middle(rounds) != 2 * rounds + 3)
			return 1;
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
	sigaction(SIGALRM, NULL, &seen);
	printf("strangers %d, broken backtraces %d, own handler %d\n", strangers, broken_backtraces,
	       seen.sa_sigaction == on_timer);
	fprintf(stderr, "rounds %ld samples %d\n", rounds, samples);
	return 0;
}
