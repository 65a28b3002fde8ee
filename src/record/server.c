// The thread that answers one process's agent. Its life also tells the agent that there is a recorder.
#include <errno.h>
#include <link.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "base/parallel.h"
#include "base/units.h"
#include "inject/withdraw.h"
#include "record/process.h"

// A wake-up can come just before the wait for it.
static const uint64_t POLL_NS = 100 * NS_PER_MS, COMMAND_PATIENCE_NS = 60 * NS_PER_S;

struct request_copy {
	uint32_t kind, tid, guest;
	uint64_t first, second;
};

struct agent_caller {
	struct caller caller;
	struct process *process;
};

static struct mailbox *mailbox_of(const struct process *process)
{
	return &process->pool->control->mailbox;
}

static void mailbox_post(struct process *process, enum mailbox_state state)
{
	// Release: the agent's await_answer() acquires the state, so it sees the fields.
	atomic_store_explicit(&mailbox_of(process)->state, state, memory_order_release);
	futex_wake_all(&mailbox_of(process)->state);
}

// Waits once, and says whether the mailbox is then in the wanted state.
static bool mailbox_await(struct process *process, enum mailbox_state wanted, uint64_t limit_ns)
{
	_Atomic uint32_t *word = &mailbox_of(process)->state;
	// Acquire: pairs with the agent's post().
	uint32_t state = atomic_load_explicit(word, memory_order_acquire);
	if (state != wanted && limit_ns)
		futex_wait(word, state, limit_ns);
	return atomic_load_explicit(word, memory_order_acquire) == wanted;
}

void server_answer(struct process *process, uint64_t answer)
{
	mailbox_of(process)->result = answer;
	mailbox_post(process, MAILBOX_ANSWERED);
}

static struct error *call_through_agent(struct caller *caller, long number, const uint64_t arguments[6], long *result)
{
	struct process *process = ((struct agent_caller *)caller)->process;
	struct mailbox *mailbox = mailbox_of(process);
	mailbox->number = (uint64_t)number;
	memcpy(mailbox->arguments, arguments, sizeof(mailbox->arguments));
	mailbox_post(process, MAILBOX_COMMAND);
	for (uint64_t start_ns = monotonic_ns(); !mailbox_await(process, MAILBOX_RESULT, POLL_NS);) {
		errno = atomic_load(&process->ended) ? ESRCH : ETIMEDOUT;
		if (errno == ESRCH || monotonic_ns() - start_ns > COMMAND_PATIENCE_NS)
			return error_from_errno("process %d does not answer", process->pid);
	}
	*result = (long)mailbox->result;
	return NULL;
}

static struct error *serve_loader(struct process *process, pid_t tid)
{
	int state = RT_CONSISTENT;
	if (process->loader_state)
		TRY(remote_read(&process->remote, process->loader_state, &state, sizeof(state)));
	process->loader_is_busy = state != RT_CONSISTENT;
	if (process->loader_is_busy)
		return NULL;
	LOCK_SCOPE(&process->session->catalog.lock);
	TRY(loads_plan(process, tid, false));
	return loads_apply(process, &(struct agent_caller){{call_through_agent}, process}.caller, NULL);
}

static struct error *serve_seccomp(struct process *process, uint64_t filter)
{
	seccomp_judge_new(&process->remote, filter, &process->seccomp);
	const char *refused = process_forbidden_call(process);
	return refused ? error_create("it installs a seccomp filter that forbids %s, which probes need", refused)
		       : NULL;
}

static struct error *serve_memory_limit(struct process *process, uint64_t limit)
{
	uint64_t size;
	{
		LOCK_SCOPE(&process->session->drain.lock);
		size = pool_reader_limit(process->pool, pool_size_under(limit));
	}
	return agent_link_shrink_pool(&process->agent, &process->remote,
				      &(struct agent_caller){{call_through_agent}, process}.caller, size);
}

static void refuse_requests(void *context)
{
	if (mailbox_await(context, MAILBOX_REQUEST, 0))
		server_answer(context, 0);
}

static void count_lost(void *context, uint64_t unreported_lost)
{
	struct process *process = context;
	atomic_fetch_add(&process->pool->control->lost, unreported_lost);
}

static bool unpatch(void *context, uint64_t code_start)
{
	struct process *process = context;
	VEC_EACH(load, &process->loads)
		if ((*load)->area.code_start == code_start && (*load)->image.patches.count)
			return !error_discard(
				text_unpatch(&process->remote, load_placement(*load), &(*load)->image.patches));
	return false;
}

// As after an exec that gained privileges.
static bool has_other_memory(const struct process *process)
{
	struct error *error = remote_read(&process->remote, process->agent.start, &(uint8_t){0}, 1);
	bool replaced = error && error->errno_value == ESRCH;
	error_destroy(error);
	return replaced;
}

static void leave(struct process *process)
{
	struct session *session = process->session;
	struct withdrawal withdrawal = {&process->remote, &process->agent, refuse_requests,
					count_lost,       unpatch,         process};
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
	{
		LOCK_SCOPE(&session->drain.lock);
		drain_remove(&session->drain, process->pool, gone ? END_PROCESS : END_RECORDING);
	}
	LOCK_SCOPE(&session->lock);
	session->restore_pause_ns = MAX(session->restore_pause_ns, gone ? 0 : paused_ns);
}

// Returns false when there is nothing more to serve.
static bool serve(struct process *process, struct request_copy request)
{
	pid_t pid;
	{
		LOCK_SCOPE(&process->session->drain.lock);
		pid = pool_reader_pid(process->pool, request.guest);
	}
	pid_t tid = pid ? procfs_outer_tid(pid, request.tid) : 0;
	struct error *error = NULL;
	if (request.kind == REQUEST_SPAWN && tid) {
		follow_spawn(process, pid, tid, request.first);
		return true;
	}
	if (request.kind == REQUEST_EXEC && tid)
		return !follow_exec(process, pid, tid, (int)request.first, request.second) || request.guest;
	if (request.kind == REQUEST_LOADER)
		error = serve_loader(process, tid ? tid : process->pid);
	else if (request.kind == REQUEST_THREAD_REGISTER)
		error = error_create("it uses the register by which probes find their thread");
	else if (request.kind == REQUEST_FORBID_CLOCK)
		error = error_create("it forbids reading the TSC; record it with --clock kernel");
	else if (request.kind == REQUEST_LIMIT_MEMORY)
		error = serve_memory_limit(process, request.first);
	else if (request.kind == REQUEST_SECCOMP)
		error = serve_seccomp(process, request.first);
	if (!error) {
		server_answer(process, 0);
		return true;
	}
	AUTO_FREE char *name = procfs_text(process->pid, "comm");
	AUTO_FREE char *consequence = must_format("%s was restored and ran on untraced", name);
	session_report_gap(process->session, consequence, error);
	leave(process);
	return false;
}

static void serve_all(struct process *process)
{
	const volatile struct mailbox *mailbox = mailbox_of(process);
	while (!atomic_load(&process->ended)) {
		if (atomic_load(&process->must_leave)) {
			leave(process);
			return;
		}
		if (process->session->drain.budget)
			session_report(process->session, "the budget is not kept", process_demote(process));
		if (mailbox_await(process, MAILBOX_REQUEST, POLL_NS)) {
			if (!serve(process, (struct request_copy){mailbox->request, mailbox->tid, mailbox->guest,
								  mailbox->arguments[0], mailbox->arguments[1]}))
				return;
		} else if (atomic_load(&process->pool->control->hungry)) {
			drain_nudge(&process->session->drain);
		}
	}
}

static void set_state(struct process *process, enum server_state state)
{
	atomic_store(&process->server_state, state);
	futex_wake_all(&process->server_state);
}

static void await_change(struct process *process, enum server_state from)
{
	while (atomic_load(&process->server_state) == from)
		futex_wait(&process->server_state, from, POLL_NS);
}

static void *run(void *argument)
{
	struct process *process = argument;
	_Atomic uint32_t *lifeline = &process->pool->control->recorder;
	// The kernel marks every futex on this list when the thread dies, however it dies. The list itself stays in our
	// own memory, where the program cannot touch it.
	struct robust_list entry;
	struct robust_list_head list = {{&entry}, (long)((uintptr_t)lifeline - (uintptr_t)&entry), NULL};
	entry.next = &list.list;
	syscall(SYS_set_robust_list, &list, sizeof(list));
	atomic_store(lifeline, (uint32_t)gettid());
	set_state(process, SERVER_READY);
	await_change(process, SERVER_READY);
	if (atomic_load(&process->server_state) == SERVER_RELEASED)
		serve_all(process);
	atomic_store(lifeline, 0);
	syscall(SYS_set_robust_list, NULL, sizeof(list));
	int wake_fd = process->session->wake_fd;
	set_state(process, SERVER_FINISHED);
	eventfd_write(wake_fd, 1);
	return NULL;
}

struct error *server_start(struct process *process)
{
	TRY(thread_start(&process->server, run, process));
	process->has_server = true;
	await_change(process, SERVER_STARTING);
	return NULL;
}

void server_release(struct process *process, bool keep)
{
	set_state(process, keep ? SERVER_RELEASED : SERVER_ABANDONED);
}

void server_nudge(struct process *process)
{
	futex_wake_all(&mailbox_of(process)->state);
}
