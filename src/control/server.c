// The thread that answers one process's agent. Its life also tells the agent that there is a recorder.
#include <errno.h>
#include <inttypes.h>
#include <link.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "base/parallel.h"
#include "base/units.h"
#include "control/process.h"
#include "target/generated.h"
#include "target/withdraw.h"

// A wake-up can come just before the wait for it.
static const uint64_t POLL_NS = 100 * NS_PER_MS, COMMAND_PATIENCE_NS = 5 * NS_PER_S;
// How long the other processes may be kept from loading code by one that does not run.
static const uint64_t LOCK_PATIENCE_NS = 200 * NS_PER_MS;

struct request_copy {
	uint32_t kind, tid, guest;
	uint64_t first, second;
};

struct agent_caller {
	struct caller caller;
	struct process *process;
	pthread_mutex_t *lock; // held by whoever makes the calls, and given up while the process does not run; or NULL
	uint64_t lock_patience_ns;
	bool lock_was_given_up;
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

// A process may be stopped for any length of time, which matters only once the recording is to end.
static struct error *await_result(struct process *process)
{
	for (uint64_t start_ns = monotonic_ns(); !mailbox_await(process, MAILBOX_RESULT, POLL_NS);) {
		bool gives_up = atomic_load(&process->must_leave) && monotonic_ns() - start_ns > COMMAND_PATIENCE_NS;
		errno = atomic_load(&process->ended) ? ESRCH : ETIMEDOUT;
		if (errno == ESRCH || gives_up)
			return error_from_errno("process %d does not answer", process->pid);
	}
	return NULL;
}

static struct error *call_through_agent(struct caller *caller, long number, const uint64_t arguments[6], long *result)
{
	struct agent_caller *agent = (struct agent_caller *)caller;
	struct process *process = agent->process;
	struct mailbox *mailbox = mailbox_of(process);
	mailbox->number = (uint64_t)number;
	memcpy(mailbox->arguments, arguments, sizeof(mailbox->arguments));
	mailbox_post(process, MAILBOX_COMMAND);
	uint64_t start_ns = monotonic_ns();
	while (monotonic_ns() - start_ns < agent->lock_patience_ns && !atomic_load(&process->ended) &&
	       !mailbox_await(process, MAILBOX_RESULT, POLL_NS))
		continue;
	bool gives_up_lock = agent->lock && !mailbox_await(process, MAILBOX_RESULT, 0);
	if (gives_up_lock)
		pthread_mutex_unlock(agent->lock);
	struct error *error = await_result(process);
	if (gives_up_lock)
		pthread_mutex_lock(agent->lock);
	agent->lock_was_given_up |= gives_up_lock;
	*result = (long)mailbox->result;
	return error;
}

static struct error *serve_loader(struct process *process, pid_t tid)
{
	int state = RT_CONSISTENT;
	if (process->loader_state)
		TRY(remote_read(&process->remote, process->loader_state, &state, sizeof(state)));
	process->loader_is_busy = state != RT_CONSISTENT;
	if (process->loader_is_busy)
		return NULL;
	struct agent_caller agent = {.caller = {call_through_agent},
				     .process = process,
				     .lock = &process->session->catalog.lock,
				     .lock_patience_ns = LOCK_PATIENCE_NS};
	LOCK_SCOPE(agent.lock);
	for (;;) {
		agent.lock_was_given_up = false;
		TRY(loads_plan(process, tid, false));
		TRY(loads_reserve(process, &agent.caller));
		if (!agent.lock_was_given_up)
			break;
		// Another process may have changed the plans, and so the room that they need.
		TRY(loads_unreserve(process, &agent.caller));
		// One that is always slow must still come to an end.
		agent.lock_patience_ns *= 2;
	}
	TRY(loads_fill(process));
	return loads_commit(process, &agent.caller, NULL);
}

static struct error *serve_seccomp(struct process *process, uint64_t filter)
{
	seccomp_judge_new(&process->remote, filter, &process->seccomp);
	if (process->seccomp.forbids_names)
		atomic_store(&process->pool->control->may_ask_names, false);
	const char *refused = process_forbidden_call(process);
	return refused ? error_create("it installs a seccomp filter that forbids %s, which probes need", refused)
		       : NULL;
}

// `tid` is 0 for all threads.
static void read_names(struct process *process, pid_t tid)
{
	LOCK_SCOPE(&process->session->drain.lock);
	pool_reader_read_names(process->pool, &process->session->drain.sink, tid);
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
	server_answer(context, 0);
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
	{
		LOCK_SCOPE(&session->drain.lock);
		drain_remove(&session->drain, process->pool, gone ? END_PROCESS : END_RECORDING);
	}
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
		read_names(process, request.first ? tid : 0);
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

// Returns false when there is nothing more to serve.
static bool serve(struct process *process, struct request_copy request)
{
	pid_t pid;
	{
		LOCK_SCOPE(&process->session->drain.lock);
		pid = pool_reader_pid(process->pool, request.guest);
	}
	pid_t tid = pid ? procfs_outer_tid(pid, request.tid) : 0;
	if (request.kind == REQUEST_SPAWN && tid) {
		follow_spawn(process, pid, tid, request.first);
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
		server_answer(process, 0);
		return true;
	}
	AUTO_FREE char *name = procfs_text(process->pid, "comm");
	AUTO_FREE char *consequence = must_format("%s was restored and ran on untraced", name);
	session_report_gap(process->session, consequence, error);
	leave(process, request.kind == REQUEST_CHANGE_CODE);
	return false;
}

static void serve_all(struct process *process)
{
	const volatile struct mailbox *mailbox = mailbox_of(process);
	while (!atomic_load(&process->ended)) {
		if (atomic_load(&process->must_leave)) {
			leave(process, false);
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
	follow_abandon_sharers(process);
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
