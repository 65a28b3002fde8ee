#include "target/tracee.h"

#include <assert.h>
#include <elf.h>
#include <errno.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "arch/machine.h"
#include "base/units.h"
#include "target/glimpse.h"
#include "target/pauses.h"

static long request(int what, pid_t tid, uintptr_t address, uintptr_t data)
{
	return ptrace(what, tid, address, data);
}

static const char *advice_without_tracer(pid_t tid)
{
	bool is_another_users = !procfs_may_trace_any() && procfs_status(tid, "Uid", 10, 0) != geteuid();
	if (is_another_users && geteuid())
		return "it belongs to another user, so run weft as that user or as root";
	if (is_another_users)
		return "it belongs to another user, so run weft as that user or give it CAP_SYS_PTRACE, as with "
		       "Docker's --cap-add SYS_PTRACE";
	if (procfs_ptrace_scope())
		return "kernel.yama.ptrace_scope restricts ptrace; 'weft doctor' says how to allow it";
	return "ptrace is not allowed here; 'weft doctor' says how to allow it";
}

struct error *tracee_explain_refusal(pid_t tid, struct error *error)
{
	if (!error || (error->errno_value != EPERM && error->errno_value != EACCES))
		return error;
	pid_t tracer = (pid_t)procfs_status(tid, "TracerPid", 10, 0);
	if (!tracer)
		return error_advise(error, advice_without_tracer(tid));
	AUTO_FREE char *name = procfs_text(tracer, "comm");
	AUTO_FREE char *advice =
		must_format("%s (process %d) is tracing it already, and must let go first", name, tracer);
	return error_advise(error, advice);
}

struct error *tracee_seize(pid_t tid, unsigned options)
{
	glimpses_bar();
	bool failed = request(PTRACE_SEIZE, tid, 0, options | PTRACE_O_TRACESYSGOOD);
	glimpses_unbar();
	if (failed)
		return tracee_explain_refusal(tid, error_from_errno("cannot take control of process %d", tid));
	pauses_begin(tid);
	request(PTRACE_INTERRUPT, tid, 0, 0);
	return NULL;
}

static void classify(int status, struct stop *stop)
{
	int event = status >> 8;
	if (status == (SIGTRAP | 0x80)) {
		struct __ptrace_syscall_info info = {0};
		request(PTRACE_GET_SYSCALL_INFO, stop->tid, sizeof(info), (uintptr_t)&info);
		stop->kind = info.op == PTRACE_SYSCALL_INFO_ENTRY ? STOP_SYSCALL_ENTRY : STOP_SYSCALL_EXIT;
	} else if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE) {
		unsigned long child = 0;
		request(PTRACE_GETEVENTMSG, stop->tid, 0, (uintptr_t)&child);
		stop->kind = STOP_SPAWN;
		stop->child = (pid_t)child;
	} else if (event) {
		stop->kind = event == PTRACE_EVENT_EXEC ? STOP_EXEC : STOP_INTERRUPTED;
	} else {
		stop->kind = STOP_SIGNAL;
		stop->signal = status;
	}
}

static bool is_main_thread(pid_t tid)
{
	return procfs_status(tid, "Tgid", 10, 0) == (uint64_t)tid;
}

static bool is_own_child(pid_t tid)
{
	return procfs_status(tid, "PPid", 10, 0) == (uint64_t)getpid() && is_main_thread(tid);
}

struct error *tracee_wait(pid_t tid, bool block, struct stop *stop)
{
	const int ours = __WALL | __WNOTHREAD;
	const int only_look = ours | WEXITED | WNOWAIT | (block ? 0 : WNOHANG);
	*stop = (struct stop){.tid = tid};
	for (;;) {
		siginfo_t info = {0};
		if (waitid(tid ? P_PID : P_ALL, (id_t)tid, &info, only_look)) {
			if (errno == EINTR)
				continue;
			stop->kind = STOP_ENDED;
			return errno == ECHILD ? NULL : error_from_errno("cannot wait for thread %d", tid);
		}
		if (!info.si_pid)
			return NULL;
		stop->tid = info.si_pid;
		if (info.si_code != CLD_TRAPPED) {
			if (!is_own_child(stop->tid))
				waitid(P_PID, (id_t)stop->tid, &info, ours | WEXITED | WNOHANG);
			stop->kind = STOP_ENDED;
			return NULL;
		}
		// It may have been killed since the first look.
		info.si_pid = 0;
		if (!waitid(P_PID, (id_t)stop->tid, &info, ours | WSTOPPED | WNOHANG) && info.si_pid) {
			classify(info.si_status, stop);
			return NULL;
		}
	}
}

void tracee_step(pid_t tid, int signal)
{
	request(PTRACE_SYSCALL, tid, 0, (uintptr_t)signal);
}

void tracee_pass_signal(pid_t tid, int signal)
{
	request(PTRACE_INTERRUPT, tid, 0, 0);
	request(PTRACE_CONT, tid, 0, (uintptr_t)signal);
}

static struct error *ended(pid_t tid)
{
	errno = ESRCH;
	return error_from_errno("lost thread %d", tid);
}

struct error *tracee_await_interrupt(pid_t tid)
{
	for (;;) {
		struct stop stop;
		TRY(tracee_wait(tid, true, &stop));
		if (stop.kind == STOP_ENDED)
			return ended(tid);
		if (stop.kind == STOP_INTERRUPTED)
			return NULL;
		tracee_pass_signal(tid, stop.signal);
	}
}

void tracee_release(pid_t tid, int signal)
{
	pauses_end(tid);
	if (!request(PTRACE_DETACH, tid, 0, (uintptr_t)signal))
		return;
	// A tracee that was killed while stopped reaches its parent only once we have collected it.
	if (procfs_status(tid, "TracerPid", 10, 0) != (uint64_t)gettid())
		return;
	// A main thread's end is not reported before that of the others.
	bool may_block = !is_main_thread(tid) || procfs_status(tid, "Threads", 10, 0) == 1;
	struct stop stop;
	error_discard(tracee_wait(tid, may_block, &stop));
}

static struct error *begin_borrowing(struct borrowed_thread *thread)
{
	TRY(cpu_get(thread->tid, &thread->cpu));
	if (request(PTRACE_GETSIGMASK, thread->tid, sizeof(thread->signal_mask), (uintptr_t)&thread->signal_mask))
		return error_from_errno("cannot read the signal mask of thread %d", thread->tid);
	AUTO_VEC byte_vec code = {0};
	cpu_borrowed_code(&thread->cpu, thread->signal_mask, &code);
	assert(code.count <= sizeof(thread->covered));
	TRY(remote_read(thread->remote, thread->code_address, thread->covered, sizeof(thread->covered)));
	TRY(remote_write(thread->remote, thread->code_address, code.items, code.count));
	thread->in_use = true;
	return NULL;
}

// The stop is microseconds away, and being woken from sleep takes longer than that.
static struct error *await_soon(pid_t tid, struct stop *stop)
{
	const uint64_t patience_ns = 200 * NS_PER_US;
	for (uint64_t start_ns = monotonic_ns();; sched_yield()) {
		TRY(tracee_wait(tid, monotonic_ns() - start_ns > patience_ns, stop));
		if (stop->kind != STOP_NONE)
			return NULL;
	}
}

static struct error *step_to(pid_t tid, enum stop_kind wanted, struct cpu *cpu)
{
	for (struct stop stop = {0}; stop.kind != wanted;) {
		// A fault here is ours, such as a seccomp trap, and must not reach the program.
		if (stop.kind == STOP_SIGNAL && stop.signal != SIGSTOP)
			return error_create("a system call in the traced process raised signal %d", stop.signal);
		tracee_step(tid, stop.signal);
		TRY(await_soon(tid, &stop));
		if (stop.kind == STOP_ENDED)
			return ended(tid);
	}
	return cpu_get(tid, cpu);
}

static struct error *borrowed_call(struct caller *caller, long number, const uint64_t arguments[6], long *result)
{
	struct borrowed_thread *thread = (struct borrowed_thread *)caller;
	bool first = !thread->in_use;
	if (first)
		TRY(begin_borrowing(thread));
	// If weft dies, the other threads run too, and a call that changes their code must then not happen. So the
	// thread sets out with a harmless call, which becomes the real one at the last moment.
	struct cpu cpu = thread->cpu;
	cpu_prepare_syscall(&cpu, thread->code_address, SYS_gettid, arguments);
	TRY(cpu_set(thread->tid, &cpu));
	// Only now, when the borrowed code would undo it.
	uint64_t all = UINT64_MAX;
	if (first)
		request(PTRACE_SETSIGMASK, thread->tid, sizeof(all), (uintptr_t)&all);
	TRY(step_to(thread->tid, STOP_SYSCALL_ENTRY, &cpu));
	cpu_change_syscall(&cpu, number);
	TRY(cpu_set(thread->tid, &cpu));
	TRY(step_to(thread->tid, STOP_SYSCALL_EXIT, &cpu));
	*result = cpu_syscall_result(&cpu);
	return NULL;
}

void borrowed_thread_init(struct borrowed_thread *thread, const struct remote *remote, pid_t tid, uint64_t code_address)
{
	*thread = (struct borrowed_thread){
		.caller = {.call = borrowed_call},
		.remote = remote,
		.tid = tid,
		.code_address = code_address,
	};
}

struct error *borrowed_thread_return(struct borrowed_thread *thread)
{
	if (!thread->in_use)
		return NULL;
	thread->in_use = false;
	// The kernel restarts an interrupted call only on its way out of this kind of stop.
	tracee_pass_signal(thread->tid, 0);
	TRY(tracee_await_interrupt(thread->tid));
	request(PTRACE_SETSIGMASK, thread->tid, sizeof(thread->signal_mask), (uintptr_t)&thread->signal_mask);
	TRY(cpu_set(thread->tid, &thread->cpu));
	return remote_write(thread->remote, thread->code_address, thread->covered, sizeof(thread->covered));
}

struct error *lasting_return_instruction(const struct remote *remote, const struct maps *maps, uint64_t *address)
{
	VEC_EACH(mapping, &maps->mappings) {
		if (strcmp(mapping->path, "[vdso]") != 0)
			continue;
		size_t size = mapping->end - mapping->start - MAX_BORROWED_CODE_SIZE;
		AUTO_FREE uint8_t *code = must_calloc(size, 1);
		TRY(remote_read(remote, mapping->start, code, size));
		size_t offset = cpu_find_return(code, size);
		*address = mapping->start + offset;
		if (offset < size)
			return NULL;
	}
	return error_create("process %d has no vDSO", remote->pid);
}

// The vDSO's last page ends in bytes that nothing uses.
struct error *borrowed_code_room(const struct remote *remote, const struct maps *maps, uint64_t *address)
{
	VEC_EACH(mapping, &maps->mappings) {
		Elf64_Ehdr header;
		if (strcmp(mapping->path, "[vdso]") != 0)
			continue;
		TRY(remote_read(remote, mapping->start, &header, sizeof(header)));
		// Section headers come last, and are never read by a running program.
		*address = mapping->end - MAX_BORROWED_CODE_SIZE;
		if (mapping->start + header.e_shoff <= *address)
			return NULL;
	}
	return error_create("process %d has no vDSO with room for weft's first instructions", remote->pid);
}
