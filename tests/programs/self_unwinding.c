// Steps its own stack with src/unwind at every instruction of some work, and compares each frame with libgcc's.
// Prints tallies of what it met, or the first difference.
#include <alloca.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include "unwind/arch.h"
#include "unwind/cfi_index.h"
#include "unwind/cfi_step.h"

#define KEEP(x) __asm__ volatile("" : "+r"(x) : : "memory")
#define NOINLINE __attribute__((noinline))

enum {
	MAX_MODULES = 32,
	TRAP_FLAG = 0x100,
	CALLEE_SAVED = 1 << 3 | 1 << 6 | 0xf << 12,
};

static struct module {
	uint64_t start, end;
	struct cfi_index index;
	struct cfi_section eh_frame;
} modules[MAX_MODULES];
static size_t module_count;
void __gcc_personality_v0(void);
static void (*volatile expected_personality)(void) = __gcc_personality_v0;
static unsigned long walks, frames, interrupted, expressions, with_lsda;

#define REQUIRE(condition, pc)                                                                                         \
	do {                                                                                                           \
		if (!(condition)) {                                                                                    \
			dprintf(STDERR_FILENO, "at %#lx: %s\n", (unsigned long)(pc), #condition);                      \
			_exit(1);                                                                                      \
		}                                                                                                      \
	} while (0)

static struct cfi_section rest_of_segment(const struct dl_phdr_info *info, uint64_t address)
{
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &info->dlpi_phdr[i];
		uint64_t offset = address - info->dlpi_addr - header->p_vaddr;
		if (header->p_type == PT_LOAD && offset < header->p_filesz)
			return cfi_section_over(cursor_over((void *)address, header->p_filesz - offset), address);
	}
	return (struct cfi_section){0};
}

static int add_module(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)size, (void)unused;
	struct module module = {0};
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &info->dlpi_phdr[i];
		uint64_t address = info->dlpi_addr + header->p_vaddr;
		if (header->p_type == PT_LOAD && (header->p_flags & PF_X)) {
			module.start = address;
			module.end = address + header->p_memsz;
		} else if (header->p_type == PT_GNU_EH_FRAME) {
			REQUIRE(cfi_index_read(&module.index, rest_of_segment(info, address)), address);
			REQUIRE(module.index.count, address);
			module.eh_frame = rest_of_segment(info, module.index.eh_frame_address);
		}
	}
	modules[module_count++] = module;
	return module_count == MAX_MODULES;
}

static bool find_fde(uint64_t address, struct cfi_fde *fde)
{
	for (struct module *module = modules; module < modules + module_count; module++) {
		if (address >= module->start && address < module->end) {
			cfi_fde_init(fde, &module->eh_frame);
			return cfi_index_find(&module->index, address, fde);
		}
	}
	return false;
}

static bool read_own_memory(void *unused, uint64_t address, unsigned size, uint64_t *value)
{
	(void)unused;
	*value = 0;
	memcpy(value, (void *)address, size);
	return true;
}

struct walk {
	struct unwind_frame frame;
	unsigned depth;
	bool has_ended;
};

static void compare_registers(const struct unwind_frame *frame, struct _Unwind_Context *theirs)
{
	int is_exact;
	uint64_t pc = _Unwind_GetIPInfo(theirs, &is_exact);
	REQUIRE(frame->registers[MACHINE_DWARF_PC] == pc, pc);
	REQUIRE(frame->interrupted == !!is_exact, pc);
	REQUIRE(frame->registers[MACHINE_DWARF_SP] == _Unwind_GetCFA(theirs), pc);
	for (int number = 0; number < MACHINE_DWARF_PC; number++) {
		uint64_t value;
		if (is_exact ? number != MACHINE_DWARF_SP : CALLEE_SAVED >> number & 1)
			REQUIRE(unwind_frame_get(frame, number, &value) && value == _Unwind_GetGR(theirs, number), pc);
	}
	frames++;
	interrupted += frame->interrupted;
}

static _Unwind_Reason_Code compare_frame(struct _Unwind_Context *theirs, void *context)
{
	struct walk *walk = context;
	uint64_t pc = _Unwind_GetIP(theirs);
	// libgcc reports one more frame, with no address, after the outermost.
	REQUIRE(walk->has_ended == !pc, pc);
	if (!pc)
		return _URC_NO_REASON;
	// The two walks start from different calls in the first frame.
	if (walk->depth++)
		compare_registers(&walk->frame, theirs);

	struct cfi_fde fde;
	uint64_t address = unwind_frame_address(&walk->frame);
	// Not every linker describes its stubs.
	if (!find_fde(address, &fde)) {
		REQUIRE(!_Unwind_FindEnclosingFunction((void *)(address + 1)), pc);
		walk->has_ended = true;
		return _URC_END_OF_STACK;
	}
	REQUIRE(fde.address == _Unwind_GetRegionStart(theirs), pc);
	REQUIRE(fde.lsda.address == (uint64_t)_Unwind_GetLanguageSpecificData(theirs), pc);
	if (fde.lsda.address) {
		uint64_t personality = fde.cie.personality.address;
		if (fde.cie.personality.indirect)
			personality = *(uint64_t *)personality;
		with_lsda += personality == (uint64_t)expected_personality;
	}

	struct cfi_rows rows;
	cfi_rows_init(&rows);
	cfi_rows_begin(&rows, &fde);
	REQUIRE(cfi_rows_seek(&rows, address), pc);
	expressions += rows.row.cfa.kind == CFI_IS_EXPRESSION && !fde.cie.is_signal_frame;
	enum cfi_outcome outcome =
		cfi_step(&fde.cie, &rows.row, &(struct unwind_memory){.read = read_own_memory}, &walk->frame);
	REQUIRE(outcome != CFI_STUCK, pc);
	walk->has_ended = outcome == CFI_OUTERMOST;
	return _URC_NO_REASON;
}

NOINLINE static void compare_stack(int signal)
{
	(void)signal;
	ucontext_t context = {0};
	getcontext(&context);
	struct walk walk = {.frame.known = UNWIND_ALL_KNOWN};
	for (unsigned number = 0; number < MACHINE_DWARF_REGISTERS; number++)
		memcpy(&walk.frame.registers[number], (char *)&context + unwind_context_offset(number), 8);
	_Unwind_Backtrace(compare_frame, &walk);
	REQUIRE(walk.has_ended, 0);
	walks++;
}

static void on_signal(int signal)
{
	compare_stack(signal);
	KEEP(signal);
}

// Each instruction raises SIGTRAP while the flag is set.
static void flip_trap_flag(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)info;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] ^= TRAP_FLAG;
}

// Some versions of raise() block all signals for a moment, and a blocked SIGTRAP is fatal.
static void send_self(int signal)
{
	syscall(SYS_tgkill, getpid(), gettid(), signal);
}

static int compare_numbers(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static void tidy(int *variable)
{
	KEEP(variable);
}

// With both an over-aligned variable and one of unknown size, gcc finds the CFA through an expression.
NOINLINE static void realigned(int count)
{
	__attribute__((cleanup(tidy))) int guard = 0;
	_Alignas(128) char text[64];
	int *numbers = alloca(count * sizeof(*numbers));
	for (int i = 0; i < count; i++)
		numbers[i] = i * 7919 % 101;
	qsort(numbers, count, sizeof(*numbers), compare_numbers);
	snprintf(text, sizeof(text), "%d %s", numbers[0], "words");
	send_self(SIGUSR1);
}

static void *work(void *unused)
{
	int count = 12;
	KEEP(count);
	// In the last instructions of realigned(), gcc's rule still reads through the frame pointer. So it must be one.
	void *frame = __builtin_frame_address(0);
	send_self(SIGUSR2);
	realigned(count);
	send_self(SIGUSR2);
	KEEP(frame);
	return unused;
}

int main(void)
{
	dl_iterate_phdr(add_module, NULL);
	compare_stack(0);
	sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_signal}, NULL);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
	sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = flip_trap_flag, .sa_flags = SA_SIGINFO}, NULL);
	work(NULL);
	pthread_t thread;
	pthread_create(&thread, NULL, work, NULL);
	pthread_join(thread, NULL);
	printf("%lu %lu %lu %lu %lu\n", walks, frames, interrupted, expressions, with_lsda);
	return 0;
}
