#include "control/injection.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "control/loads.h"
#include "control/patching.h"
#include "control/server.h"
#include "kernel/time_namespace.h"
#include "target/guarded.h"
#include "target/withdraw.h"

static struct error *share_pool(struct process *process, struct borrowed_thread *thread)
{
	return agent_link_share_pool(&process->agent, &process->remote, &thread->caller, thread->tid,
				     &process->pool_fd);
}

// The agent can do without, so a filter that was taken on trust is not put to the test.
static struct error *connect_as(struct process *process, pid_t tid, enum process_origin origin)
{
	enum supply_terms terms = process->session->options->is_vigil ? SUPPLY_FRUGAL : SUPPLY_AMPLE;
	TRY(pool_reader_create(take_fd(&process->pool_fd), process->agent.pool_size, process->pid,
			       process->may_wait ? SUPPLY_WAITS : terms, &process->pool));
	if (terms == SUPPLY_FRUGAL)
		supply_expect_threads(&process->pool->supply, procfs_status(process->pid, "Threads", 10, 0));
	if (process->session->kernel_clock)
		TRY(time_namespace_lead(tid, &process->pool->control->clock_lead_ns));
	process->pool->code.remote = process->remote;
	process->pool->code.agent_start = process->agent.start;
	process->pool->code.agent_size = process->agent.header.state;
	process_allow_optional_calls(process);
	cpu_meter_init(&process->cpu, process->pid,
		       process->is_command || (process->attached && !process->is_latecomer));
	TRY(server_start(process));
	AUTO_FREE char *command = procfs_text(tid, "cmdline");
	struct trace_process described = {
		.pid = (uint32_t)process->pid,
		.parent_pid = (uint32_t)procfs_status(process->pid, "PPid", 10, 0),
		.command = command,
		.origin = origin,
	};
	family_claim(process->session->family, process->pid, process->agent.start);
	bool is_inherited = !process->attached || process->is_latecomer;
	return capture_add_process(&process->session->drain, process->pool, &described, is_inherited);
}

struct error *process_connect(struct process *process, pid_t tid)
{
	return connect_as(process, tid, ORIGIN_NEW);
}

struct error *process_hand_over(struct process *process, struct error *error)
{
	if (process->has_server)
		server_release(process, !error);
	if (error)
		process_destroy(process);
	else
		session_add_process(process->session, process);
	return error;
}

static struct error *check_seccomp(const struct process *process)
{
	const char *refused = process_forbidden_call(process);
	if (!refused)
		refused = process->seccomp.needed_to_connect;
	return refused ? error_create("its seccomp filter forbids %s, which weft needs", refused) : NULL;
}

static struct error *check_threads(const struct process *process, const struct freeze *freeze)
{
	VEC_EACH(thread, &freeze->threads) {
		if (!cpu_is_native(&thread->cpu))
			return error_create("it is a 32-bit program, and weft traces only " MACHINE_NAME " programs");
		uint64_t area = cpu_thread_area(&thread->cpu);
		if (area && !agent_link_is_thread_area(&process->remote, area))
			return error_create("it uses the register by which probes find their thread");
	}
	return NULL;
}

static struct error *give_thread_areas(struct process *process, struct borrowed_thread *borrowed, struct freeze *freeze)
{
	uint64_t area;
	TRY(agent_link_add_threads(&process->agent, &process->remote, &borrowed->caller, freeze->threads.count, &area));
	TRY(borrowed_thread_return(borrowed));
	VEC_EACH(thread, &freeze->threads) {
		cpu_set_thread_area(&thread->cpu, area);
		TRY(cpu_set(thread->tid, &thread->cpu));
		if (process->session->needs.guards || process->session->budget)
			TRY(thread_area_introduce(&process->remote, area, thread->tid, &thread->cpu));
		area += PROBE_AREA_SIZE;
	}
	return NULL;
}

struct error *process_check(const struct process *process, const struct freeze *freeze)
{
	TRY(check_seccomp(process));
	return check_threads(process, freeze);
}

static struct error *finish_borrowing(struct borrowed_thread *thread, struct error *error)
{
	return error_first(error, borrowed_thread_return(thread));
}

static bool can_see_recorder(const struct process *process)
{
	return procfs_status(process->pid, "NSpid", 10, 0) == (uint64_t)process->pid;
}

// The agent is told as a process does this, but one that ran without it may have done so unseen.
static struct error *check_clock_is_allowed(const struct process *process, struct caller *caller)
{
	if (!process->is_latecomer || process->session->kernel_clock || process->seccomp.forbids_shortcuts)
		return NULL;
	uint64_t scratch = AGENT_FIELD(&process->agent, scratch);
	int mode = 0;
	if (!error_discard(REMOTE_CALL(caller, NULL, prctl, PR_GET_TSC, scratch)))
		TRY(remote_read(&process->remote, scratch, &mode, sizeof(mode)));
	return mode == PR_TSC_SIGSEGV ? error_create("it forbids reading the TSC; record it with --clock kernel")
				      : NULL;
}

static struct agent_settings settings_for(const struct process *process)
{
	const struct session *session = process->session;
	const struct record_options *options = session->options;
	bool times_probes = options->precise && !session->kernel_clock;
	return (struct agent_settings){
		.may_wait = process->may_wait,
		.kernel_clock = session->kernel_clock,
		.chooses_tasks = session->needs.chooses_tasks,
		.rooted = options->selection.roots.count > 0,
		.follows_switches = session->has_kernel_source,
		.notes_lasting = options->flight_size > 0 && !session->budget,
		.probes_change = session->budget != NULL,
		.timing_loop = times_probes ? session->needs.timing_loop : LOOP_NONE,
		.has_scout = session->family != NULL,
		.recorder_pid = session->family && can_see_recorder(process) ? (uint32_t)getpid() : 0,
	};
}

struct error *process_prepare(struct process *process, pid_t tid)
{
	TRY(borrowed_code_room(&process->remote, &process->maps, &process->code_room));
	struct borrowed_thread thread;
	borrowed_thread_init(&thread, &process->remote, tid, process->code_room);
	struct agent_settings settings = settings_for(process);
	TRY(lasting_return_instruction(&process->remote, &process->maps, &settings.return_instruction));
	struct error *error = agent_link_install(&process->agent, &process->remote, &thread.caller, settings);
	if (!error)
		error = check_clock_is_allowed(process, &thread.caller);
	if (!error)
		error = share_pool(process, &thread);
	return finish_borrowing(&thread, error ? error : loads_reserve(process, &thread.caller));
}

static struct error *activate(struct process *process, struct borrowed_thread *thread, struct freeze *freeze)
{
	// It may have installed a filter since it was connected.
	process_allow_optional_calls(process);
	TRY(give_thread_areas(process, thread, freeze));
	TRY(agent_link_choose_blocked(&process->agent, &process->remote, thread->tid,
				      atomic_load(&process->pool->control->may_defer_signals)));
	TRY(agent_link_swap_handlers(&process->agent, &process->remote, &thread->caller, thread->tid, true));
	// Libraries may have come or gone since the preparation.
	return loads_apply(process, &thread->caller, freeze);
}

struct error *process_activate(struct process *process, struct freeze *freeze)
{
	struct borrowed_thread thread;
	borrowed_thread_init(&thread, &process->remote, freeze->threads.items[0].tid, process->code_room);
	return finish_borrowing(&thread, activate(process, &thread, freeze));
}

void process_undo(struct process *process, struct freeze *freeze)
{
	if (!process->agent.start || !freeze->threads.count || !freeze->threads.items[0].stopped)
		return;
	struct borrowed_thread thread;
	borrowed_thread_init(&thread, &process->remote, freeze->threads.items[0].tid, process->code_room);
	loads_abandon(process, &thread.caller);
	error_discard(borrowed_thread_return(&thread));
	struct withdrawal withdrawal = {
		.remote = &process->remote, .agent = &process->agent, .unpatch = loads_unpatch, .context = process};
	error_discard(withdraw_frozen(&withdrawal, freeze));
}

static struct error *inherit(struct process *child, const struct process *parent)
{
	child->agent = parent->agent;
	child->code_room = parent->code_room;
	child->loader_state = parent->loader_state;
	child->loads_complete = parent->loads_complete;
	child->seccomp = parent->seccomp;
	TRY(check_seccomp(child));
	struct borrowed_thread thread;
	borrowed_thread_init(&thread, &child->remote, child->pid, child->code_room);
	TRY(finish_borrowing(&thread, share_pool(child, &thread)));
	TRY(process_connect(child, child->pid));
	VEC_EACH(load, &parent->loads)
		VEC_PUSH(&child->loads, load_copy(*load));
	quiet_loads_inherit(&child->quiet, &parent->quiet, parent->pool->control->quiet_loads);
	process_publish_code(child, NULL, false);
	return remote_write(&child->remote, AGENT_FIELD(&child->agent, adopted), &(bool){true}, sizeof(bool));
}

struct error *process_follow_fork(const struct process *parent, pid_t pid)
{
	uint64_t start_ns = monotonic_ns();
	struct process *child = NULL;
	struct error *error = process_create(parent->session, pid, pid, parent->may_wait, &child);
	if (child)
		error = inherit(child, parent);
	tracee_release(pid, 0);
	parent->session->expenses.held_ns += monotonic_ns() - start_ns;
	// It runs on as an orphan.
	if (error)
		family_disclaim(parent->session->family, pid);
	return child ? process_hand_over(child, error) : error;
}

static struct error *inject_at_exec(struct process *process, struct freeze *freeze, enum process_origin origin)
{
	TRY(cpu_get(process->pid, &freeze->threads.items[0].cpu));
	TRY(process_check(process, freeze));
	LOCK_SCOPE(&process->session->catalog.lock);
	TRY(loads_plan(process, process->pid, true));
	TRY(process_prepare(process, process->pid));
	TRY(connect_as(process, process->pid, origin));
	return process_activate(process, freeze);
}

struct error *process_follow_exec(struct session *session, pid_t pid, const struct process *before)
{
	uint64_t start_ns = monotonic_ns();
	struct freeze freeze = {.pid = pid};
	VEC_PUSH(&freeze.threads, (struct frozen_thread){.tid = pid, .stopped = true});
	struct process *process = NULL;
	struct error *error =
		process_create(session, pid, pid, before ? before->may_wait : !session->options->is_vigil, &process);
	if (process) {
		process->seccomp = before ? before->seccomp : process->seccomp;
		process->is_command = !before || (before->is_command && before->pid == pid);
		error = inject_at_exec(process, &freeze, before ? ORIGIN_EXEC : ORIGIN_NEW);
		if (error)
			process_undo(process, &freeze);
	}
	// The command that weft was asked to trace does not run at all if it cannot be traced.
	if (error && !before)
		kill(pid, SIGKILL);
	freeze_end(&freeze);
	session->expenses.held_ns += monotonic_ns() - start_ns;
	return process ? process_hand_over(process, error) : error;
}
