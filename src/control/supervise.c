#include "control/supervise.h"

#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/units.h"
#include "control/newcomers.h"
#include "control/process.h"
#include "control/scout.h"
#include "control/server.h"

// How long a command that was told to stop is recorded for, before it is restored and left to itself.
static const uint64_t SHUTDOWN_GRACE_NS = 5 * NS_PER_S;

// How often weft looks whether the processes that it has left alone have ended, once it waits only for those.
static const int STRAGGLER_POLL_MS = 20;

// How often it looks for notices to pass on, and for processes to attach to, if it is to.
static const uint64_t TICK_NS = 250 * NS_PER_MS;

// The C library keeps the memory that ended processes leave free, in a heap for each of several threads.
static const uint64_t TRIM_INTERVAL_NS = 10 * NS_PER_S;

enum {
	POLL_WAKE,
	POLL_SIGNAL,
	POLL_COMMAND,
	POLL_STOP,
	POLL_PROCESSES
};

struct supervisor {
	struct session *session;
	struct record_result *result;
	pid_t command;
	int command_fd;
	uint64_t deadline_ns;
	uint64_t trim_ns; // when to give free memory back, or 0
	bool interrupted;
	bool may_have_orphans; // that have ended
	bool stopping;         // processes are being restored
	bool leaves_command;   // without waiting for its end
	bool awaits_stragglers;
	struct scout scout;
	struct newcomers newcomers;
	VEC(struct process *) processes;
	VEC(struct pollfd) polls;
};

static void take_new_processes(struct supervisor *supervisor)
{
	LOCK_SCOPE(&supervisor->session->lock);
	VEC_EACH(process, &supervisor->session->processes)
		VEC_PUSH(&supervisor->processes, *process);
	supervisor->session->processes.count = 0;
}

static void destroy_finished(struct supervisor *supervisor)
{
	for (size_t i = supervisor->processes.count; i-- > 0;) {
		struct process *process = supervisor->processes.items[i];
		if (atomic_load(&process->server_state) != SERVER_FINISHED)
			continue;
		process_destroy(process);
		supervisor->processes.items[i] = VEC_POP(&supervisor->processes);
		if (!supervisor->trim_ns)
			supervisor->trim_ns = monotonic_ns() + TRIM_INTERVAL_NS;
	}
	if (supervisor->trim_ns && monotonic_ns() > supervisor->trim_ns) {
		supervisor->trim_ns = 0;
		malloc_trim(0);
	}
}

static void handle_signal(struct supervisor *supervisor, int signal_fd)
{
	struct signalfd_siginfo info;
	if (read(signal_fd, &info, sizeof(info)) != sizeof(info))
		return;
	int signal = (int)info.ssi_signo;
	if (signal == SIGCHLD) {
		supervisor->may_have_orphans = true;
		return;
	}
	if (signal == SIGUSR1) {
		capture_ask_snapshot(&supervisor->session->drain,
				     (struct snapshot_request){.cause = must_strdup("weft got SIGUSR1")});
		return;
	}
	bool command_runs = supervisor->command && !supervisor->result->command_ended;
	// The terminal has sent its signals to the command too. A request to terminate was meant for it as well.
	if (command_runs && signal == SIGTERM)
		kill(supervisor->command, signal);
	bool ignored = procfs_status(supervisor->command, "SigIgn", 16, 0) >> (signal - 1) & 1;
	bool may_shut_down = command_runs && !ignored && !supervisor->interrupted;
	supervisor->interrupted = true;
	supervisor->deadline_ns =
		MIN(supervisor->deadline_ns, monotonic_ns() + (may_shut_down ? SHUTDOWN_GRACE_NS : 0));
}

static void reap_command(struct supervisor *supervisor)
{
	// It is a zombie by now, but if a server thread was tracing it, its status may come a moment later.
	while (waitpid(supervisor->command, &supervisor->result->wait_status, 0) == supervisor->command &&
	       WIFSTOPPED(supervisor->result->wait_status))
		continue;
	supervisor->result->command_ended = true;
	// Its children had the same Ctrl-C, and get a moment to act on it.
	if (supervisor->interrupted)
		supervisor->deadline_ns = MIN(supervisor->deadline_ns, monotonic_ns() + SHUTDOWN_GRACE_NS / 10);
}

// The last process's end is in the last snapshot anyway, if there is to be one.
static void note_end(struct supervisor *supervisor, struct process *process)
{
	static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS, SIGKILL};
	const struct record_options *options = supervisor->session->options;
	bool matters = options->flight_size && (supervisor->processes.count > 1 || options->is_vigil);
	bool is_reaped = process->pid == supervisor->command && supervisor->result->command_ended;
	int status = 0;
	if (matters)
		status =
			is_reaped ? supervisor->result->wait_status : procfs_wait_status(process->pid, process->pid_fd);
	for (size_t i = 0; i < ARRAY_SIZE(crashes); i++) {
		if (!WIFSIGNALED(status) || WTERMSIG(status) != crashes[i])
			continue;
		AUTO_FREE char *who = must_format("process %d", process->pid);
		struct snapshot_request request = {.cause = session_describe_death(who, status),
						   .pid = (uint32_t)process->pid,
						   .signal = crashes[i]};
		capture_ask_snapshot(&supervisor->session->drain, request);
	}
	if (process->pool)
		atomic_store(&process->pool->ended_ns, monotonic_ns());
	atomic_store(&process->ended, true);
}

// Orphans become weft's children if it is a subreaper, or a container's first process, whether it traces them or not.
// Returns false if a child that is not for this to collect hides the rest.
static bool reap_orphans(struct supervisor *supervisor)
{
	const int ours = WEXITED | WNOHANG | __WALL | __WNOTHREAD;
	for (;;) {
		siginfo_t info = {0};
		if (waitid(P_ALL, 0, &info, ours | WNOWAIT) || !info.si_pid)
			return true;
		bool is_command = info.si_pid == supervisor->command && !supervisor->result->command_ended;
		if (is_command || info.si_code == CLD_TRAPPED)
			return false;
		VEC_EACH(process, &supervisor->processes)
			if ((*process)->pid == info.si_pid && !atomic_load(&(*process)->ended))
				note_end(supervisor, *process);
		waitid(P_PID, (id_t)info.si_pid, &info, ours);
	}
}

static int poll_timeout_ms(const struct supervisor *supervisor, bool nudging)
{
	uint64_t now_ns = monotonic_ns();
	if (nudging)
		return 1;
	if (supervisor->awaits_stragglers)
		return STRAGGLER_POLL_MS;
	const struct record_options *options = supervisor->session->options;
	uint64_t due_ns = supervisor->deadline_ns;
	if (options->on_notice || options->find_processes)
		due_ns = MIN(due_ns, now_ns + TICK_NS);
	if (due_ns == UINT64_MAX || supervisor->leaves_command)
		return -1;
	return (int)MIN((due_ns - MIN(now_ns, due_ns) + NS_PER_MS - 1) / NS_PER_MS, INT32_MAX);
}

static void await_news(struct supervisor *supervisor, int signal_fd)
{
	supervisor->may_have_orphans = supervisor->may_have_orphans && !reap_orphans(supervisor);
	bool nudging = supervisor->may_have_orphans;
	supervisor->polls.count = 0;
	VEC_PUSH(&supervisor->polls, (struct pollfd){supervisor->session->wake_fd, POLLIN});
	VEC_PUSH(&supervisor->polls, (struct pollfd){signal_fd, POLLIN});
	VEC_PUSH(&supervisor->polls,
		 (struct pollfd){supervisor->result->command_ended ? -1 : supervisor->command_fd, POLLIN});
	const struct watcher *watcher = supervisor->session->options->watcher;
	VEC_PUSH(&supervisor->polls,
		 (struct pollfd){watcher && !supervisor->leaves_command ? watcher->stop_fd : -1, POLLIN});
	VEC_EACH(entry, &supervisor->processes) {
		struct process *process = *entry;
		bool ended = atomic_load(&process->ended);
		atomic_store(&process->must_leave, supervisor->stopping);
		if (ended || supervisor->stopping) {
			server_nudge(process);
			nudging = true;
		}
		VEC_PUSH(&supervisor->polls, (struct pollfd){ended ? -1 : process->pid_fd, POLLIN});
	}
	struct pollfd *polls = supervisor->polls.items;
	if (poll(polls, supervisor->polls.count, poll_timeout_ms(supervisor, nudging)) <= 0)
		return;
	if (polls[POLL_WAKE].revents)
		eventfd_read(supervisor->session->wake_fd, &(eventfd_t){0});
	if (polls[POLL_SIGNAL].revents)
		handle_signal(supervisor, signal_fd);
	if (polls[POLL_COMMAND].revents)
		reap_command(supervisor);
	if (polls[POLL_STOP].revents)
		supervisor->deadline_ns = 0;
	for (size_t i = 0; i < supervisor->processes.count; i++)
		if (polls[POLL_PROCESSES + i].revents)
			note_end(supervisor, supervisor->processes.items[i]);
}

// A process that was left alone is waited for as if it had been followed.
static bool is_over(struct supervisor *supervisor)
{
	bool has_scout = supervisor->scout.is_running;
	bool awaits_command =
		supervisor->command_fd >= 0 && !supervisor->result->command_ended && !supervisor->leaves_command;
	bool awaits_others = supervisor->session->options->find_processes && !supervisor->stopping;
	bool may_be_over = !supervisor->processes.count && !awaits_command && !awaits_others;
	if (supervisor->stopping)
		scout_stop(&supervisor->scout);
	supervisor->awaits_stragglers =
		may_be_over && supervisor->scout.is_running && scout_has_work(&supervisor->scout);
	if (has_scout)
		take_new_processes(supervisor);
	return may_be_over && !supervisor->awaits_stragglers && !supervisor->processes.count;
}

static void start_scout(struct supervisor *supervisor)
{
	struct session *session = supervisor->session;
	session_report_gap(session, "the processes that the budget leaves alone stay untraced",
			   scout_start(&supervisor->scout, session));
}

static void tell_notices(struct session *session)
{
	AUTO(strings_deinit) string_vec notices = {0};
	capture_copy_notices(&session->drain, session->told_notices, &notices);
	session->told_notices += notices.count;
	VEC_EACH(notice, &notices)
		session->options->on_notice(*notice);
}

static void look_for_newcomers(struct supervisor *supervisor)
{
	AUTO_VEC index_vec traced = {0};
	VEC_EACH(process, &supervisor->processes)
		VEC_PUSH(&traced, (uint32_t)(*process)->pid);
	newcomers_attach(&supervisor->newcomers, supervisor->session, &traced);
}

void supervise(struct session *session, int signal_fd, pid_t command, uint64_t deadline_ns,
	       struct record_result *result)
{
	AUTO_CLOSE int command_fd = command ? (int)syscall(SYS_pidfd_open, command, 0) : -1;
	struct supervisor supervisor = {.session = session,
					.result = result,
					.command = command,
					.command_fd = command_fd,
					.deadline_ns = deadline_ns};
	if (session->family)
		start_scout(&supervisor);
	for (;;) {
		// A server adds its process's successor before it finishes, so this order never sees an empty list in
		// between.
		destroy_finished(&supervisor);
		take_new_processes(&supervisor);
		supervisor.leaves_command |= monotonic_ns() >= supervisor.deadline_ns;
		supervisor.stopping = supervisor.leaves_command || atomic_load(&session->drain.write_failed);
		if (is_over(&supervisor))
			break;
		if (session->options->find_processes && !supervisor.stopping)
			look_for_newcomers(&supervisor);
		if (session->options->on_notice)
			tell_notices(session);
		await_news(&supervisor, signal_fd);
	}
	if (session->family)
		scout_finish(&supervisor.scout);
	if (command && !result->command_ended)
		result->command_ended = waitpid(command, &result->wait_status,
						command_fd < 0 && !supervisor.leaves_command ? 0 : WNOHANG) == command;
	VEC_FREE(&supervisor.processes);
	VEC_FREE(&supervisor.polls);
	newcomers_deinit(&supervisor.newcomers);
}
