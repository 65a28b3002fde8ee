#include "control/requests.h"

#include <errno.h>
#include <inttypes.h>
#include <link.h>

#include "base/parallel.h"
#include "control/follow.h"
#include "control/late_loads.h"
#include "control/loads.h"
#include "control/mailbox.h"
#include "control/patching.h"
#include "control/reconcile.h"
#include "target/generated.h"
#include "target/withdraw.h"

// How long the other processes may be kept from loading code by one that does not run.
static const uint64_t CATALOG_PATIENCE_NS = 200 * NS_PER_MS;

struct request_copy {
	uint32_t kind, tid, guest;
	uint64_t first, second;
};

static struct error *serve_loader(struct process *process, pid_t tid)
{
	int state = RT_CONSISTENT;
	if (process->loader_state)
		TRY(remote_read(&process->remote, process->loader_state, &state, sizeof(state)));
	process->loader_is_busy = state != RT_CONSISTENT;
	if (process->loader_is_busy)
		return NULL;
	struct agent_caller agent = mailbox_caller(process);
	agent.lock = &process->session->catalog.lock;
	agent.patience_ns = CATALOG_PATIENCE_NS;
	LOCK_SCOPE(agent.lock);
	for (;;) {
		agent.was_unlocked = false;
		TRY(loads_plan(process, tid, false));
		TRY(loads_reserve(process, &agent.caller));
		if (!agent.was_unlocked)
			break;
		// Another process may have changed the plans, and so the room that they need.
		TRY(loads_unreserve(process, &agent.caller));
		// One that is always slow must still come to an end.
		agent.patience_ns *= 2;
	}
	TRY(loads_fill(process));
	TRY(loads_commit(process, &agent.caller, NULL));
	if (process->seccomp.forbids_shortcuts)
		return NULL;
	return quiet_loads_offer(&process->quiet, &process->session->catalog, &process->remote, &process->agent,
				 process->loader_state);
}

static struct error *serve_seccomp(struct process *process, uint64_t filter)
{
	seccomp_judge_new(&process->remote, filter, &process->seccomp);
	process_allow_optional_calls(process);
	if (process->seccomp.forbids_shortcuts) {
		TRY(quiet_loads_forbid(&process->remote, &process->agent));
		follow_settle_accounts(process);
	}
	const char *refused = process_forbidden_call(process);
	return refused ? error_create("it installs a seccomp filter that forbids %s, which probes need", refused)
		       : NULL;
}

static struct error *serve_memory_limit(struct process *process, uint64_t limit)
{
	uint64_t size = capture_limit_pool(&process->session->drain, process->pool, pool_size_under(limit));
	struct agent_caller agent = mailbox_caller(process);
	return agent_link_shrink_pool(&process->agent, &process->remote, &agent.caller, size);
}

// The agent knows only where each module's code begins and ends. Data may lie between, or the module may have just
// gone.
static struct error *serve_code_change(struct process *process, uint64_t start, uint64_t size)
{
	TRY(maps_read(&process->maps, process->remote.maps_fd));
	if (loads_have_code_in(process, start, size))
		return error_create("it changes its own code at 0x%" PRIx64, start);
	// It may be becoming executable too.
	return generated_check_range(&process->remote, start, size);
}

// Returns whether the thread will go on to do something that probes might not survive.
static bool refuse_requests(void *context)
{
	if (!mailbox_await(context, MAILBOX_REQUEST, 0) && !mailbox_await(context, MAILBOX_RESULT, 0))
		return false;
	uint32_t kind = mailbox_of(context)->request;
	mailbox_answer(context, 0);
	return kind != REQUEST_SPAWN && kind != REQUEST_EXEC && kind != REQUEST_NAMES;
}

static void count_lost(void *context, uint64_t unreported_lost)
{
	struct process *process = context;
	atomic_fetch_add(&process->pool->control->lost, unreported_lost);
}

// As after an exec that gained privileges.
static bool has_other_memory(const struct process *process)
{
	struct error *error = remote_read(&process->remote, process->agent.start, &(uint8_t){0}, 1);
	bool replaced = error && error->errno_value == ESRCH;
	error_destroy(error);
	return replaced;
}

static void leave(struct process *process, bool keep_code)
{
	struct session *session = process->session;
	struct withdrawal withdrawal = {.remote = &process->remote,
					.agent = &process->agent,
					.meanwhile = refuse_requests,
					.when_stopped = count_lost,
					.unpatch = loads_unpatch,
					.context = process,
					.known_sharers = &process->sharers,
					.keep_code = keep_code};
	uint64_t paused_ns;
	struct error *error = withdraw(&withdrawal, &paused_ns);
	AUTO_FREE char *consequence = must_format(
		"process %d keeps its probes, which now record nothing; 'weft detach' may remove them", process->pid);
	bool gone =
		error && (error->errno_value == ESRCH || procfs_has_ended(process->pid) || has_other_memory(process));
	if (error && !gone)
		atomic_store(&session->failed, true);
	if (gone)
		error_destroy(error);
	else
		session_report(session, consequence, error);
	capture_end_process(&session->drain, process->pool, gone ? END_PROCESS : END_RECORDING);
	LOCK_SCOPE(&session->lock);
	session->restore_pause_ns = MAX(session->restore_pause_ns, gone ? 0 : paused_ns);
}

// Fails if the process cannot stay traced.
static struct error *serve_in_place(struct process *process, struct request_copy request, pid_t tid)
{
	switch (request.kind) {
	case REQUEST_LOADER:
		return serve_loader(process, tid);
	case REQUEST_NAMES:
		capture_read_names(&process->session->drain, process->pool, request.first ? tid : 0);
		return NULL;
	case REQUEST_THREAD_REGISTER:
		return error_create("it uses the register by which probes find their thread");
	case REQUEST_FORBID_CLOCK:
		return error_create("it forbids reading the TSC; record it with --clock kernel");
	case REQUEST_LIMIT_MEMORY:
		return serve_memory_limit(process, request.first);
	case REQUEST_SECCOMP:
		return serve_seccomp(process, request.first);
	case REQUEST_TAKE_MEMORY:
		return error_create("it takes over the addresses from 0x%" PRIx64 " to 0x%" PRIx64
				    ", where weft had memory",
				    request.first, request.first + request.second);
	case REQUEST_CHANGE_CODE:
		return serve_code_change(process, request.first, request.second);
	case REQUEST_NEW_CODE:
		return generated_check_range(&process->remote, request.first, request.second);
	case REQUEST_SPAWN:
	case REQUEST_EXEC:
		session_report_gap(
			process->session, "a child process ran untraced",
			procfs_has_ended(tid) ? NULL : error_create("weft could not find the thread that started it"));
		return NULL;
	default:
		return NULL;
	}
}

// Takes over the error.
static void give_up(struct process *process, struct error *error, bool keep_code)
{
	AUTO_FREE char *name = procfs_text(process->pid, "comm");
	AUTO_FREE char *consequence = must_format("%s was restored and ran on untraced", name);
	session_report_gap(process->session, consequence, error);
	leave(process, keep_code);
}

// Returns false when there is nothing more to serve.
static bool serve(struct process *process, struct request_copy request)
{
	pid_t pid = capture_pid_of(&process->session->drain, process->pool, request.guest);
	bool is_main_thread = !request.guest && request.tid == process->pool->inner_pid;
	pid_t tid = pid && !is_main_thread ? procfs_outer_tid(pid, request.tid) : pid;
	if (request.kind == REQUEST_SPAWN && tid) {
		follow_spawn(process, pid, tid, request.first, request.second);
		return true;
	}
	if (request.kind == REQUEST_EXEC && tid) {
		bool replaced = follow_exec(process, pid, tid, (int)request.first, request.second) && !request.guest;
		if (replaced)
			follow_abandon_sharers(process);
		return !replaced;
	}
	struct error *error = serve_in_place(process, request, tid ? tid : process->pid);
	if (!error) {
		mailbox_answer(process, 0);
		return true;
	}
	give_up(process, error, request.kind == REQUEST_CHANGE_CODE);
	return false;
}

// Reading a file is done once, and no shortcut would have spared it. The command's start is not a matter of choice
// either.
static bool serve_and_charge(struct process *process, struct request_copy request)
{
	struct session *session = process->session;
	if (!session->family)
		return serve(process, request);
	bool is_commands_start = process->is_command && !process->loads_complete;
	uint32_t files_read = atomic_load(&session->catalog.files_read);
	uint64_t start_ns = thread_cpu_ns();
	process->prepaid_ns = 0;
	bool goes_on = serve(process, request);
	uint64_t cost_ns = thread_cpu_ns() - start_ns;
	if (!is_commands_start && files_read == atomic_load(&session->catalog.files_read))
		credit_spend(&session->credit, cost_ns - MIN(process->prepaid_ns, cost_ns));
	return goes_on;
}

static void serve_to_the_end(struct process *process)
{
	const volatile struct mailbox *mailbox = mailbox_of(process);
	while (!atomic_load(&process->ended)) {
		if (atomic_load(&process->must_leave)) {
			leave(process, false);
			return;
		}
		cpu_meter_read(&process->cpu, &process->session->expenses, false);
		follow_settle_accounts(process);
		late_loads_settle_accounts(process);
		struct error *error = late_loads_patch(process);
		if (error) {
			give_up(process, error, false);
			return;
		}
		session_report(process->session, "the budget is not kept", reconcile(process));
		if (mailbox_await(process, MAILBOX_REQUEST, MAILBOX_POLL_NS)) {
			struct request_copy request = {
				.kind = mailbox->request,
				.tid = mailbox->tid,
				.guest = mailbox->guest,
				.first = mailbox->arguments[0],
				.second = mailbox->arguments[1],
			};
			if (!serve_and_charge(process, request))
				return;
		} else if (atomic_load(&process->pool->control->hungry)) {
			drain_nudge(&process->session->drain);
		}
	}
	follow_abandon_sharers(process);
}

void requests_serve(struct process *process)
{
	serve_to_the_end(process);
	// After an exec, the time is its successor's to count.
	if (!process->was_replaced)
		cpu_meter_read(&process->cpu, &process->session->expenses, true);
	late_loads_settle_accounts(process);
	follow_settle_accounts(process);
}
