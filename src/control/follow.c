#include "control/follow.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/prefix.h"
#include "control/injection.h"
#include "control/mailbox.h"
#include "target/launch.h"

static bool is_spawn_or_exec(long number)
{
	static const long numbers[] = {MACHINE_SPAWN_SYSCALLS, SYS_execve, SYS_execveat};
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (numbers[i] == number)
			return true;
	return false;
}

struct watched_call {
	pid_t tid;
	unsigned options; // PTRACE_O_ flags
	uint64_t answer;
	uint64_t clone_flags;
};

// This flag does nothing but hide the child from its parent's tracer. The agent puts the register back afterwards.
static void reveal_child(const struct watched_call *call, struct cpu *cpu)
{
	if (cpu_syscall_number(cpu) != SYS_clone || !(call->clone_flags & CLONE_UNTRACED))
		return;
	cpu_change_first_argument(cpu, call->clone_flags & ~(uint64_t)CLONE_UNTRACED);
	error_discard(cpu_set(call->tid, cpu));
}

// Answers the waiting thread and runs it to the event. Any other outcome leaves it released.
static struct error *watch(struct process *process, const struct watched_call *call, struct stop *stop)
{
	pid_t tid = call->tid;
	*stop = (struct stop){0};
	struct error *error = tracee_seize(tid, call->options);
	if (!error)
		error = tracee_await_interrupt(tid);
	mailbox_answer(process, error ? 0 : call->answer);
	TRY(error);
	for (;;) {
		tracee_step(tid, stop->signal);
		// A thread that execs takes over its leader's id, so then any id may report.
		TRY(tracee_wait(call->options & PTRACE_O_TRACEEXEC ? 0 : tid, true, stop));
		if (stop->kind == STOP_ENDED || stop->kind == STOP_EXEC || stop->kind == STOP_SPAWN)
			return NULL;
		struct cpu cpu;
		bool is_the_call = !error_discard(cpu_get(tid, &cpu)) && is_spawn_or_exec(cpu_syscall_number(&cpu));
		if (is_the_call && stop->kind == STOP_SYSCALL_ENTRY)
			reveal_child(call, &cpu);
		// Any signal makes a fork start again, even one that only stops the process, and it does not ask again.
		bool returned = is_the_call && stop->kind == STOP_SYSCALL_EXIT && !cpu_may_restart(&cpu);
		// A handler might never return. If it does, the thread asks again.
		bool handled =
			stop->kind == STOP_SIGNAL && procfs_status(tid, "SigCgt", 16, 0) >> (stop->signal - 1) & 1;
		if (!returned && !handled)
			continue;
		tracee_release(tid, stop->signal);
		bool hid_child = returned && cpu_syscall_result(&cpu) > 0;
		return hid_child ? error_create("it was created with CLONE_UNTRACED") : NULL;
	}
}

static void add_guest(struct process *process, uint32_t ticket, pid_t parent, pid_t child)
{
	AUTO_FREE char *command = procfs_text(child, "cmdline");
	struct trace_process guest = {
		.pid = (uint32_t)child,
		.parent_pid = (uint32_t)parent,
		.command = command,
		.origin = ORIGIN_NEW,
	};
	capture_add_guest(&process->session->drain, process->pool, ticket, &guest);
}

static void add_sharer(struct process *process, pid_t child)
{
	for (size_t i = process->sharers.count; i-- > 0;)
		if (procfs_has_ended((pid_t)process->sharers.items[i]))
			process->sharers.items[i] = VEC_POP(&process->sharers);
	VEC_PUSH(&process->sharers, (uint32_t)child);
}

static void remove_sharer(struct process *process, pid_t child)
{
	for (size_t i = process->sharers.count; i-- > 0;)
		if ((pid_t)process->sharers.items[i] == child)
			process->sharers.items[i] = VEC_POP(&process->sharers);
}

void follow_abandon_sharers(struct process *process)
{
	VEC_EACH(sharer, &process->sharers) {
		if (procfs_has_ended((pid_t)*sharer))
			continue;
		AUTO_FREE char *consequence = must_format("process %u ran on untraced", *sharer);
		session_report_gap(process->session, consequence,
				   error_create("it outlived process %d, whose memory it shared", process->pid));
	}
}

static struct error *adopt_child(struct process *process, pid_t parent, pid_t child, const struct watched_call *call)
{
	family_claim(process->session->family, child, 0);
	TRY(tracee_await_interrupt(child));
	if (!(call->clone_flags & CLONE_VM))
		return process_follow_fork(process, child);
	add_guest(process, (uint32_t)call->answer, parent, child);
	if (!(call->clone_flags & CLONE_VFORK))
		add_sharer(process, child);
	tracee_release(child, 0);
	return NULL;
}

static bool leaves_forks(const struct process *process)
{
	const struct credit *credit = &process->session->credit;
	bool must_follow = atomic_load(&credit->follows_forks) || process->seccomp.forbids_shortcuts;
	return !must_follow && !credit_covers(credit, FORK_PRICE_NS);
}

// Such a child is of interest only for its exec.
static bool leaves_vforks(const struct process *process)
{
	return !credit_covers(&process->session->credit, FORK_PRICE_NS + credit_price_of_file(0));
}

static void note_left_alone(struct process *process, uint32_t count)
{
	struct session *session = process->session;
	const char *name = process->program ? process->program : "the program";
	atomic_store(&session->family->is_scattered, true);
	LOCK_SCOPE(&session->lock);
	omissions_add(&session->left_processes, name, count);
}

void follow_settle_accounts(struct process *process)
{
	struct pool_control *control = process->pool->control;
	if (!process->session->family)
		return;
	atomic_store(&control->leaves_forks, leaves_forks(process));
	atomic_store(&control->leaves_vforks, leaves_vforks(process));
	uint32_t count = atomic_exchange(&control->left_processes, 0);
	if (count)
		note_left_alone(process, count);
}

void follow_spawn(struct process *process, pid_t pid, pid_t tid, uint64_t clone_flags, bool insists)
{
	if (!insists && (clone_flags & CLONE_VM ? leaves_vforks(process) : leaves_forks(process))) {
		mailbox_answer(process, SPAWN_LEFT_ALONE);
		return;
	}
	process_prepay(process, FORK_PRICE_NS);
	uint32_t ticket = atomic_fetch_add(&process->session->tickets, 1) + 1;
	struct stop stop;
	struct watched_call call = {.tid = tid,
				    .options = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE,
				    .answer = ticket,
				    .clone_flags = clone_flags};
	struct error *error = watch(process, &call, &stop);
	if (!error && stop.kind == STOP_SPAWN) {
		// The child's pool takes a descriptor for a moment, which a parent that shares them must not notice.
		bool parent_waits = clone_flags & CLONE_FILES;
		if (!parent_waits)
			tracee_release(tid, 0);
		error = adopt_child(process, pid, stop.child, &call);
		if (parent_waits)
			tracee_release(tid, 0);
	}
	session_report_gap(process->session, "a child process ran untraced", error);
}

// The file as the thread would find it, whatever its root and working folder.
static char *path_through_proc(pid_t tid, int folder_fd, const char *path)
{
	if (starts_with(path, "/proc/self/"))
		return must_format("/proc/%d/%s", tid, path + strlen("/proc/self/"));
	if (*path == '/')
		return must_format("/proc/%d/root%s", tid, path);
	if (folder_fd == AT_FDCWD)
		return must_format("/proc/%d/cwd/%s", tid, path);
	return must_format("/proc/%d/fd/%d%s%s", tid, folder_fd, *path ? "/" : "", path);
}

// A wrapper script's exec is what the user means by the command, so its price does not matter.
static bool can_afford_exec(const struct process *process, pid_t pid, uint64_t price_ns)
{
	const struct credit *credit = &process->session->credit;
	bool is_command = process->is_command && pid == process->pid;
	return is_command ? credit_may_borrow(credit) : credit_covers(credit, price_ns);
}

// The tracee is stopped just after the exec.
static struct error *follow_or_leave(struct process *process, pid_t pid)
{
	uint64_t price_ns = process->session->family ? credit_price_of_file(procfs_program_size(pid)) : 0;
	if (!can_afford_exec(process, pid, price_ns)) {
		tracee_release(pid, 0);
		family_disclaim(process->session->family, pid);
		note_left_alone(process, 1);
		return NULL;
	}
	// The command's size is no reason to leave its first children alone.
	process_prepay(process, process->is_command && pid == process->pid ? FORK_PRICE_NS : price_ns);
	TRY(launch_finish_exec(pid));
	return process_follow_exec(process->session, pid, process);
}

bool follow_exec(struct process *process, pid_t pid, pid_t tid, int folder_fd, uint64_t path_address)
{
	AUTO_FREE char *path = remote_read_string(&process->remote, path_address);
	AUTO_FREE char *reachable = path_through_proc(tid, folder_fd, path ? path : "");
	AUTO_FREE char *consequence = must_format("%s ran untraced", path && *path ? path : "a program");
	if (launch_is_privileged(reachable)) {
		session_report_gap(process->session, consequence,
				   error_create("it gains privileges, which tracing would take away"));
		capture_lose_sight(&process->session->drain, process->pool, pid);
		mailbox_answer(process, 0);
		return false;
	}
	if (pid == process->pid)
		cpu_meter_read(&process->cpu, &process->session->expenses, true);
	capture_begin_exec(&process->session->drain, process->pool, pid);
	struct stop stop;
	struct error *error = watch(process, &(struct watched_call){.tid = tid, .options = PTRACE_O_TRACEEXEC}, &stop);
	bool replaced = !error && stop.kind == STOP_EXEC;
	capture_end_exec(&process->session->drain, process->pool, pid, replaced);
	if (replaced) {
		process->was_replaced = pid == process->pid;
		remove_sharer(process, pid);
		error = follow_or_leave(process, pid);
	}
	session_report_gap(process->session, consequence, error);
	return replaced;
}
