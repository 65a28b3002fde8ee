#include "target/seccomp.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

#include "arch/machine.h"
#include "protocol/state.h"

#define POINTER UINT64_C(0x7f0000001000)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

static const struct needed_call {
	const char *name;
	bool only_to_connect;
	int number;
	uint64_t arguments[6];
} NEEDED[] = {
	{"rt_sigprocmask", false, SYS_rt_sigprocmask, {SIG_BLOCK, POINTER, POINTER, 8}},
	{"rt_sigprocmask", false, SYS_rt_sigprocmask, {SIG_SETMASK, POINTER, POINTER, 8}},
	{"rt_sigprocmask", false, SYS_rt_sigprocmask, {NO_MASK_OPERATION, POINTER, 0, 8}},
	{"rt_sigprocmask", false, SYS_rt_sigprocmask, {SIG_BLOCK, POINTER, 0, 8}},
	{"rt_sigaction", false, SYS_rt_sigaction, {SIGUSR1, POINTER, POINTER, 8}},
	{"futex", false, SYS_futex, {POINTER, FUTEX_WAIT, 1, POINTER}},
	{"futex", false, SYS_futex, {POINTER, FUTEX_WAKE, INT32_MAX}},
	{"gettid", false, SYS_gettid, {0}},
	{"clock_gettime", false, SYS_clock_gettime, {CLOCK_MONOTONIC, POINTER}},
	{"mmap", false, SYS_mmap, {0, 4096, PROT_READ | PROT_WRITE, PRIVATE, UINT64_MAX}},
	{"mmap of code",
	 false,
	 SYS_mmap,
	 {POINTER, 4096, PROT_READ | PROT_EXEC, PRIVATE | MAP_FIXED_NOREPLACE, UINT64_MAX}},
	{"munmap", false, SYS_munmap, {POINTER, 4096}},
	{"mremap", false, SYS_mremap, {POINTER, 4096, 4096, MREMAP_MAYMOVE | MREMAP_DONTUNMAP}},
	{"madvise", false, SYS_madvise, {POINTER, 4096, MADV_DONTNEED}},
	{MACHINE_SET_THREAD_REGISTER_NAME, false, MACHINE_SET_THREAD_REGISTER, {MACHINE_THREAD_REGISTER_CODE, POINTER}},
	{MACHINE_SET_THREAD_REGISTER_NAME, false, MACHINE_SET_THREAD_REGISTER, {MACHINE_THREAD_POINTER_CODE, POINTER}},
	{"memfd_create", true, SYS_memfd_create, {POINTER, MFD_CLOEXEC | MFD_ALLOW_SEALING}},
	{"mmap of shared memory",
	 true,
	 SYS_mmap,
	 {POINTER, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_NORESERVE, 3}},
	{"madvise", true, SYS_madvise, {POINTER, 4096, MADV_DONTDUMP}},
	{"close", true, SYS_close, {3}},
};

struct machine {
	uint32_t a, x, memory[BPF_MEMWORDS];
};

static uint32_t compute(uint16_t operation, uint32_t a, uint32_t b)
{
	switch (operation) {
	case BPF_ADD:
		return a + b;
	case BPF_SUB:
		return a - b;
	case BPF_MUL:
		return a * b;
	case BPF_DIV:
		return b ? a / b : 0;
	case BPF_OR:
		return a | b;
	case BPF_AND:
		return a & b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return a << (b & 31);
	case BPF_RSH:
		return a >> (b & 31);
	default:
		return -a;
	}
}

static uint32_t load(const struct sock_filter *step, const struct machine *machine, const struct seccomp_data *call)
{
	uint32_t value = BPF_MODE(step->code) == BPF_LEN ? sizeof(*call) : step->k;
	if (BPF_MODE(step->code) == BPF_ABS && step->k <= sizeof(*call) - sizeof(value))
		memcpy(&value, (const uint8_t *)call + step->k, sizeof(value));
	return BPF_MODE(step->code) == BPF_MEM ? machine->memory[step->k % BPF_MEMWORDS] : value;
}

static uint32_t jump_distance(const struct sock_filter *step, uint32_t a, uint32_t b)
{
	uint16_t operation = BPF_OP(step->code);
	bool taken = operation == BPF_JEQ   ? a == b
		     : operation == BPF_JGT ? a > b
		     : operation == BPF_JGE ? a >= b
					    : (a & b) != 0;
	return operation == BPF_JA ? step->k : taken ? step->jt : step->jf;
}

static bool allows(const struct sock_filter *program, size_t length, const struct seccomp_data *call)
{
	struct machine machine = {0};
	for (size_t at = 0; at < length; at++) {
		const struct sock_filter *step = &program[at];
		uint32_t operand = BPF_SRC(step->code) == BPF_X ? machine.x : step->k;
		uint32_t action = (BPF_RVAL(step->code) == BPF_A ? machine.a : step->k) & SECCOMP_RET_ACTION_FULL;
		switch (BPF_CLASS(step->code)) {
		case BPF_LD:
		case BPF_LDX:
			*(BPF_CLASS(step->code) == BPF_LD ? &machine.a : &machine.x) = load(step, &machine, call);
			break;
		case BPF_ST:
		case BPF_STX:
			machine.memory[step->k % BPF_MEMWORDS] =
				BPF_CLASS(step->code) == BPF_ST ? machine.a : machine.x;
			break;
		case BPF_ALU:
			machine.a = compute(BPF_OP(step->code), machine.a, operand);
			break;
		case BPF_JMP:
			at += jump_distance(step, machine.a, operand);
			break;
		case BPF_RET:
			return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
		default:
			machine.a = machine.x = BPF_MISCOP(step->code) == BPF_TAX ? machine.a : machine.x;
		}
	}
	return false;
}

static void judge(const struct sock_filter *program, size_t length, struct seccomp_verdict *verdict)
{
	for (const struct needed_call *needed = NEEDED; needed < NEEDED + ARRAY_SIZE(NEEDED); needed++) {
		struct seccomp_data call = {
			.nr = needed->number, .arch = MACHINE_AUDIT_ARCH, .instruction_pointer = POINTER};
		memcpy(call.args, needed->arguments, sizeof(call.args));
		const char **refused = needed->only_to_connect ? &verdict->needed_to_connect : &verdict->needed_always;
		if (!*refused && !allows(program, length, &call))
			*refused = needed->name;
	}
	struct seccomp_data count_sleeps = {SYS_getrusage, MACHINE_AUDIT_ARCH, POINTER, {RUSAGE_THREAD, POINTER}};
	if (!allows(program, length, &count_sleeps))
		verdict->needed_for_sleeps = "getrusage";
	struct seccomp_data cpu_time = {
		SYS_clock_gettime, MACHINE_AUDIT_ARCH, POINTER, {CLOCK_THREAD_CPUTIME_ID, POINTER}};
	if (!allows(program, length, &cpu_time))
		verdict->needed_for_sleeps = "clock_gettime";
	struct seccomp_data copy = {SYS_process_vm_readv, MACHINE_AUDIT_ARCH, POINTER, {1, POINTER, 1, POINTER, 1}};
	if (!allows(program, length, &copy))
		verdict->needed_for_values = "process_vm_readv";
	struct seccomp_data get_name = {SYS_prctl, MACHINE_AUDIT_ARCH, POINTER, {PR_GET_NAME, POINTER}};
	struct seccomp_data set_name = {SYS_prctl, MACHINE_AUDIT_ARCH, POINTER, {PR_SET_NAME, POINTER}};
	if (!allows(program, length, &get_name) || !allows(program, length, &set_name))
		verdict->forbids_names = true;
	struct seccomp_data own_pid = {SYS_getpid, MACHINE_AUDIT_ARCH, POINTER, {0}};
	struct seccomp_data resend = {SYS_rt_tgsigqueueinfo, MACHINE_AUDIT_ARCH, POINTER, {1, 1, SIGCHLD, POINTER}};
	if (!allows(program, length, &own_pid) || !allows(program, length, &resend))
		verdict->forbids_deferring = true;
	static const struct seccomp_data examinations[] = {
		{SYS_fstat, MACHINE_AUDIT_ARCH, POINTER, {3, POINTER}},
		{SYS_getsockname, MACHINE_AUDIT_ARCH, POINTER, {3, POINTER, POINTER}},
		{SYS_getpeername, MACHINE_AUDIT_ARCH, POINTER, {3, POINTER, POINTER}},
	};
	for (size_t i = 0; i < ARRAY_SIZE(examinations); i++)
		verdict->forbids_examining |= !allows(program, length, &examinations[i]);
	static const struct seccomp_data shortcuts[] = {
		{SYS_kill, MACHINE_AUDIT_ARCH, POINTER, {1, 0}},
		{SYS_fstat, MACHINE_AUDIT_ARCH, POINTER, {3, POINTER}},
		{SYS_prctl, MACHINE_AUDIT_ARCH, POINTER, {PR_GET_TSC, POINTER}},
	};
	for (size_t i = 0; i < ARRAY_SIZE(shortcuts); i++)
		verdict->forbids_shortcuts |= !allows(program, length, &shortcuts[i]);
}

void seccomp_judge_new(const struct remote *remote, uint64_t address, struct seccomp_verdict *verdict)
{
	struct sock_fprog header = {0};
	AUTO_FREE struct sock_filter *program = NEW_ARRAY(struct sock_filter, BPF_MAXINSNS);
	// The kernel refuses a filter that it cannot read.
	if (address &&
	    (error_discard(remote_read(remote, address, &header, sizeof(header))) || !header.len ||
	     header.len > BPF_MAXINSNS ||
	     error_discard(remote_read(remote, (uint64_t)header.filter, program, header.len * sizeof(*program)))))
		return;
	judge(program, header.len, verdict);
}

struct error *seccomp_judge_existing(pid_t tid, struct seccomp_verdict *verdict)
{
	uint64_t mode = procfs_status(tid, "Seccomp", 10, 0);
	if (mode == SECCOMP_MODE_STRICT)
		judge(NULL, 0, verdict);
	if (mode != SECCOMP_MODE_FILTER)
		return NULL;
	AUTO_FREE struct sock_filter *program = NEW_ARRAY(struct sock_filter, BPF_MAXINSNS);
	long length, index = 0;
	for (; (length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, program)) > 0; index++)
		judge(program, (size_t)length, verdict);
	// In a container, the process has the filters that weft itself is living with.
	if (index ||
	    procfs_status(tid, "Seccomp_filters", 10, 1) ==
		    procfs_status(getpid(), "Seccomp_filters", 10, procfs_status(getpid(), "Seccomp", 10, 0) != 0))
		return NULL;
	return error_create("process %d has a seccomp filter that only root can read, and that might kill it for "
			    "weft's system calls; "
			    "run weft as root, or add --trust-seccomp if the filter is a common one such as Docker's",
			    tid);
}
