// Sets a recording up, and finishes its trace.
#include "control/record.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>

#include "base/units.h"
#include "control/attach.h"
#include "control/injection.h"
#include "control/program.h"
#include "control/requests.h"
#include "control/supervise.h"
#include "kernel/bpf.h"
#include "kernel/perf.h"
#include "target/launch.h"

static char *describe_command(const struct record_options *options)
{
	if (options->subject)
		return must_strdup(options->subject);
	if (!options->command)
		return procfs_text((pid_t)options->pids.items[0], "cmdline");
	byte_vec text = {0};
	for (char *const *word = options->command; *word; word++) {
		bytes_append(&text, *word, strlen(*word));
		VEC_PUSH(&text, word[1] ? ' ' : 0);
	}
	return (char *)text.items;
}

// Each traced process costs five descriptors. The command keeps the limit that it was started with.
static void allow_many_descriptors(void)
{
	struct rlimit limit;
	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static struct error *start_command(struct session *session, const struct inheritance *inheritance, pid_t *pid,
				   struct record_result *result)
{
	TRY(program_start(session->options->command, inheritance, pid, &result->exec_errno));
	allow_many_descriptors();
	struct error *error = process_follow_exec(session, *pid, NULL);
	if (error) {
		kill(*pid, SIGKILL);
		waitpid(*pid, NULL, 0);
	}
	return error_wrap(error, "cannot trace %s", session->options->command[0]);
}

static struct error *run_session(struct session *session, int signal_fd, const struct inheritance *inheritance,
				 struct record_result *result)
{
	const struct record_options *options = session->options;
	pid_t command = 0;
	session->reaped_before_ns = reaped_cpu_ns();
	struct attachment attachment = {0};
	if (options->command) {
		TRY(start_command(session, inheritance, &command, result));
	} else {
		allow_many_descriptors();
		struct error *error = attach_all(session, &attachment);
		if (error) {
			supervise(session, signal_fd, 0, 0, result);
			return error;
		}
	}
	capture_commit(&session->drain, session->file);
	if (options->on_started)
		options->on_started(options, attachment);
	uint64_t deadline_ns = options->duration_ns ? monotonic_ns() + options->duration_ns : UINT64_MAX;
	supervise(session, signal_fd, command, deadline_ns, result);
	return NULL;
}

// The command must start with the dispositions that weft was given, so signals are blocked and not handled.
static int take_signals(struct inheritance *inheritance, bool snapshots)
{
	// While it is ignored, the kernel throws a child's exit status away.
	struct sigaction on_child = {.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, before;
	sigaction(SIGCHLD, &on_child, &before);
	inheritance->ignores_children = before.sa_handler == SIG_IGN;
	sigset_t ending, blocked;
	sigemptyset(&ending);
	sigaddset(&ending, SIGCHLD);
	static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		struct sigaction action;
		// nohup means it. A shell ignores SIGINT in background jobs, but one sent by name is still meant.
		if (signals[i] != SIGHUP || sigaction(SIGHUP, NULL, &action) || action.sa_handler != SIG_IGN)
			sigaddset(&ending, signals[i]);
	}
	if (snapshots)
		sigaddset(&ending, SIGUSR1);
	blocked = ending;
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &blocked, &inheritance->signal_mask);
	return signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);
}

static struct recording_needs find_needs(const struct record_options *options)
{
	const struct selection *selection = &options->selection;
	struct recording_needs needs = {.timing_loop = options->precise ? LOOP_FENCED_AMID_WORK : LOOP_PLAIN_ALONE};
	if (selection->purpose == PLAN_TO_COUNT)
		needs.recorded |= RECORDED_COUNTS;
	if (options->budget_percent > 0)
		needs.recorded |= RECORDED_BUDGET;
	if (selection->roots.count)
		needs.recorded |= RECORDED_UNDER;
	needs.every_process = options->budget_percent <= 0 || selection->kept.count || selection->triggers.count;
	FEATURES_WITH(i, control, add_needs)
		FEATURES[i]->control->add_needs(selection, &needs);
	return needs;
}

// These two leave `*source` as it is if there is to be none of that kind.
static struct error *open_bpf(const struct session *session, struct kernel_source **source)
{
	if (session->options->kernel == KERNEL_BPF)
		return kernel_open_bpf(source);
	if (session->options->kernel < 0 && session->needs.switches)
		error_discard(kernel_open_bpf(source));
	return NULL;
}

static struct error *open_perf(const struct session *session, struct kernel_source **source)
{
	if (session->options->kernel == KERNEL_PERF)
		return kernel_open_perf(source);
	if (session->options->kernel < 0 && session->needs.switches && !*source)
		error_discard(kernel_open_perf(source));
	return NULL;
}

static uint64_t shortest_trigger_ns(const trigger_vec *triggers)
{
	uint64_t shortest_ns = triggers->count ? UINT64_MAX : 0;
	VEC_EACH(trigger, triggers)
		shortest_ns = MIN(shortest_ns, trigger->limit_ns);
	return shortest_ns;
}

// Call capture_deinit() whatever this returns.
static struct error *begin_capture(struct session *session, const char *command)
{
	const struct record_options *options = session->options;
	struct utsname host;
	uname(&host);
	struct trace_start start = {
		.clock = session->kernel_clock ? CLOCK_KIND_KERNEL : CLOCK_KIND_TSC,
		.precise = options->precise,
		.attached = !options->command,
		.version = WEFT_VERSION,
		.host = host.nodename,
		.command = command,
		.features = session->needs.recorded,
		.min_duration_ns = options->min_duration_ns,
	};
	struct capture_settings settings = {
		.file = session->file,
		.path = options->output,
		.start = start,
		.timing_loop = session->needs.timing_loop,
		.watcher = options->watcher,
		.reviewer = session->budget ? &session->budget->reviewer : NULL,
		.flight_size = options->flight_size,
		.shortest_trigger_ns = shortest_trigger_ns(&options->selection.triggers),
		.on_snapshot = options->on_snapshot,
	};
	// Samples may use eBPF, and have the first claim on the memory that perf's rings need.
	struct error *error = open_bpf(session, &settings.kernel);
	FEATURES_WITH(i, control, begin)
		error = error_first(error, FEATURES[i]->control->begin(session, &settings));
	error = error_first(error, open_perf(session, &settings.kernel));
	session->has_kernel_source = settings.kernel != NULL;
	capture_init(&session->drain, &settings);
	if (session->kernel_clock && options->clock == CLOCK_CHOICE_AUTO)
		session_notice(session, "the kernel does not trust this machine's TSC, so probes ask the kernel for "
					"the time, which is far slower; --clock tsc overrides this");
	return error ? error : drain_start(&session->drain, session->wake_fd);
}

static void note_unused_options(struct session *session)
{
	const struct selection *selection = &session->options->selection;
	session_note_misses(session, &selection->roots, "--under", "function");
	VEC_EACH(trigger, &selection->triggers)
		session_note_misses(session, &trigger->glob, "--trigger", "function");
	session_note_misses(session, &selection->kept, "--keep", "function");
	session_note_misses(session, &selection->modules, "-L", "module");
	session_note_misses(session, &selection->only, "-F", "function");
	session_note_misses(session, &selection->never, "-N", "function");
	FEATURES_WITH(i, control, finish)
		FEATURES[i]->control->finish(session);
}

static void finish_trace(struct session *session, struct record_result *result)
{
	note_unused_options(session);
	bool crashed = result->command_ended && WIFSIGNALED(result->wait_status);
	AUTO_FREE char *cause = crashed ? session_describe_death("the command", result->wait_status)
					: must_strdup("the recording ended");
	struct capture_ending ending = {
		.cause = cause,
		.fetch_debug_file = session->options->fetch_debug_file,
		.failed = atomic_load(&session->failed),
		.cpu_ns = expenses_cpu_ns(&session->expenses, reaped_cpu_ns() - session->reaped_before_ns),
		.held_ns = session->expenses.held_ns,
		.paused_ns = session->expenses.paused_ns,
	};
	capture_finish(&session->drain, session->file, &ending, &result->captured);
	if (session->options->on_notice) {
		for (size_t i = session->told_notices; i < result->captured.notices.count; i++)
			session->options->on_notice(result->captured.notices.items[i]);
		strings_deinit(&result->captured.notices);
	}
	VEC_EACH(module, &session->catalog.modules) {
		result->functions_selected += (*module)->selected_count;
		result->functions_traced += (*module)->traced_count;
	}
	result->planning_ns = session->catalog.planning_ns;
	result->restore_pause_ns = session->restore_pause_ns;
}

static struct error *limit_following(struct session *session, struct family *family)
{
	if (session->needs.every_process)
		return NULL;
	TRY(family_init(family, session->options->command != NULL));
	credit_init(&session->credit, session->options->budget_percent);
	session->family = family;
	return NULL;
}

static struct error *record_into(struct session *session, int signal_fd, const struct inheritance *inheritance,
				 struct record_result *result)
{
	AUTO_FREE char *command = describe_command(session->options);
	struct budget budget = {0};
	if (session->options->budget_percent > 0) {
		struct budget_memory terms = {
			.command = command,
			.percent = session->options->budget_percent,
			.may_count = !session_mutes(session), // counting cannot be muted
			.spares_outermost = session->options->is_vigil,
			.has_chosen_functions = session->options->selection.only.count > 0,
		};
		budget_init(&budget, &session->drain.sink, terms);
		session->budget = &budget;
	}
	AUTO(family_deinit) struct family family = {0};
	struct error *error = begin_capture(session, command);
	if (!error) {
		error = limit_following(session, &family);
		if (!error)
			error = run_session(session, signal_fd, inheritance, result);
		drain_stop(&session->drain);
	}
	if (!error)
		finish_trace(session, result);
	if (!error && session->budget)
		memory_keep(&budget.memory, &session->catalog, &budget.ledger);
	capture_deinit(&session->drain, session->file);
	budget_deinit(&budget);
	session->budget = NULL;
	session->family = NULL;
	return error;
}

struct error *record_run(struct record_options *options, struct record_result *result)
{
	*result = (struct record_result){0};
	struct inheritance inheritance;
	AUTO_CLOSE int signal_fd = take_signals(&inheritance, options->flight_size);
	AUTO_CLOSE int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (signal_fd < 0 || wake_fd < 0)
		return error_from_errno("cannot prepare to record");
	bool is_auto = options->clock == CLOCK_CHOICE_AUTO;
	struct session session = {
		.options = options,
		.needs = find_needs(options),
		.kernel_clock = is_auto ? !machine_clock_is_steady() : options->clock == CLOCK_CHOICE_KERNEL,
		.serve = requests_serve,
		.wake_fd = wake_fd,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	session.catalog = (struct catalog){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.selection = &options->selection,
		.progress = options->on_progress,
		.names_all = session.needs.stacks,
	};
	TRY(cache_create(&session.catalog.cache));

	struct error *error = trace_writer_create(options->output, &session.file);
	if (!error) {
		error = record_into(&session, signal_fd, &inheritance, result);
		struct error *write_error = trace_writer_close(session.file, &result->file_size);
		error = error_first(
			error,
			error_advise(write_error,
				     "the trace holds what came before, and the program was left to finish untraced"));
	}
	catalog_deinit(&session.catalog);
	VEC_FREE(&session.processes);
	omissions_deinit(&session.left_processes);
	omissions_deinit(&session.left_libraries);
	return error;
}
