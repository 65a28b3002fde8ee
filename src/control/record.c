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
#include "capture/arch.h"
#include "control/attach.h"
#include "control/process.h"
#include "control/program.h"
#include "control/supervise.h"
#include "features/go/plan.h"
#include "features/go/settings.h"
#include "features/locks/settings.h"
#include "features/sched/settings.h"
#include "features/values/settings.h"
#include "kernel/bpf.h"
#include "kernel/perf.h"
#include "target/launch.h"

static char *describe_command(const struct record_options *options)
{
	if (!options->command)
		return procfs_text((pid_t)options->pids.items[0], "cmdline");
	byte_vec text = {0};
	for (char *const *word = options->command; *word; word++) {
		bytes_append(&text, *word, strlen(*word));
		VEC_PUSH(&text, word[1] ? ' ' : 0);
	}
	return (char *)text.items;
}

static uint64_t features_of(const struct record_options *options)
{
	const struct selection *selection = &options->selection;
	return (go_settings(selection)->cgo ? RECORDED_CGO : 0) |
	       (sched_settings(selection)->enabled ? RECORDED_SCHED : 0) |
	       (lock_settings(selection)->enabled ? RECORDED_LOCKS : 0) |
	       (selection->purpose == PLAN_TO_COUNT ? RECORDED_COUNTS : 0) |
	       (options->budget_percent > 0 ? RECORDED_BUDGET : 0) | (selection->roots.count ? RECORDED_UNDER : 0) |
	       (value_settings(selection)->arguments.count ? RECORDED_ARGUMENTS : 0) |
	       (value_settings(selection)->static_probes.count ? RECORDED_STATIC_PROBES : 0) |
	       (value_settings(selection)->conditions.count ? RECORDED_WHEN : 0);
}

static void write_start(struct session *session, struct probe_cost cost)
{
	const struct record_options *options = session->options;
	struct timespec now;
	struct utsname host;
	clock_gettime(CLOCK_REALTIME, &now);
	uname(&host);
	AUTO_FREE char *command = describe_command(options);
	struct trace_start start = {(uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec,
				    session->kernel_clock ? CLOCK_KIND_KERNEL : CLOCK_KIND_TSC,
				    options->precise,
				    !options->command,
				    cost.typical_ps,
				    cost.error_ps,
				    WEFT_VERSION,
				    host.nodename,
				    command,
				    features_of(options),
				    session->drain.sink.off_cpu.source ? session->drain.sink.off_cpu.source->kind
								       : KERNEL_NONE,
				    options->min_duration_ns};
	sink_start(&session->drain.sink, &start);
	// Should weft be killed, the file says at least what it was to be.
	if (session->drain.sink.flight)
		trace_write_records_of(session->file, session->drain.sink.writer);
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

static void note_misses(struct session *session, const pattern_vec *patterns, const char *option, const char *noun)
{
	VEC_EACH(pattern, patterns) {
		AUTO_FREE char *text = pattern->matched ? NULL : pattern_describe_miss(pattern, option, noun);
		if (text)
			sink_notice(&session->drain.sink, text);
	}
}

static void finish_trace(struct session *session, struct record_result *result)
{
	struct sink *sink = &session->drain.sink;
	const struct selection *selection = &session->options->selection;
	sink_flush(sink);
	note_misses(session, &selection->roots, "--under", "function");
	VEC_EACH(trigger, &selection->triggers)
		note_misses(session, &trigger->glob, "--trigger", "function");
	VEC_EACH(request, &value_settings(selection)->arguments)
		note_misses(session, &request->glob, "--args", "function");
	VEC_EACH(request, &value_settings(selection)->static_probes)
		note_misses(session, &request->glob, "--usdt", "static probe");
	note_misses(session, &selection->modules, "-L", "module");
	note_misses(session, &selection->only, "-F", "function");
	note_misses(session, &selection->never, "-N", "function");
	note_misses(session, &go_settings(selection)->choice.goroutines, "--goroutine", "Go function");
	bool has_go = false;
	VEC_EACH(module, &session->catalog.modules)
		has_go |= go_plan((*module)->plan) != NULL;
	if (!has_go && (go_settings(selection)->cgo || goroutine_choice_is_made(&go_settings(selection)->choice)))
		sink_notice(sink,
			    "the program has no Go code, so --goroutine, --label and --cgo found nothing to record");
	if (sink->flight && sink->flight->missed_triggers)
		session_notice(session, "%s took long enough to trigger, but came too soon after a snapshot",
			       label_things(sink->flight->missed_triggers, "more call").text);
	if (!sink->watcher)
		sink_write_names(sink);
	struct trace_end end = sink_end(sink);
	end.failed = atomic_load(&session->failed);
	if (sink->flight) {
		bool crashed = result->command_ended && WIFSIGNALED(result->wait_status);
		AUTO_FREE char *cause = crashed ? session_describe_death("the command", result->wait_status)
						: must_strdup("the recording ended");
		flight_write(sink->flight, session->file, cause, &end);
		result->from_ns = sink->flight->segments.count ? sink->flight->segments.items->from_ns : 0;
	}
	trace_write_end(session->file, &end);
	VEC_EACH(demoted, &session->budget.recorded)
		if (*demoted)
			result->demoted[*demoted - 1]++;
	VEC_EACH(module, &session->catalog.modules) {
		result->functions_selected += (*module)->selected_count;
		result->functions_traced += (*module)->traced_count;
	}
	result->to_ns = end.duration_ns;
	result->calls = end.calls;
	result->marker_hits = sink->marker_hits;
	result->lost_events = end.lost_events;
	result->processes = sink->processes;
	result->busiest = sink->busiest;
	result->planning_ns = session->catalog.planning_ns;
	result->restore_pause_ns = session->restore_pause_ns;
	result->notices = sink->notices;
	sink->notices = (string_vec){0};
}

static struct error *run_session(struct session *session, int signal_fd, const struct inheritance *inheritance,
				 struct record_result *result)
{
	const struct record_options *options = session->options;
	pid_t command = 0;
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
	{
		LOCK_SCOPE(&session->drain.lock);
		trace_writer_commit(session->file);
	}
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

static struct error *open_kernel_source(const struct record_options *options, struct kernel_source **source)
{
	if (options->kernel >= 0)
		return options->kernel == KERNEL_BPF    ? kernel_open_bpf(source)
		       : options->kernel == KERNEL_PERF ? kernel_open_perf(source)
							: NULL;
	if (sched_settings(&options->selection)->enabled && error_discard(kernel_open_bpf(source)))
		error_discard(kernel_open_perf(source));
	return NULL;
}

static struct error *open_sink(struct session *session)
{
	const struct record_options *options = session->options;
	struct drain *drain = &session->drain;
	struct probe_cost cost = calibrate_probes(session->sample, session->kernel_clock);
	flight_init(&session->flight, &drain->sink, options->flight_size);
	sink_init(&drain->sink,
		  options->flight_size ? trace_writer_create_in_memory(&session->flight.open) : session->file,
		  session->kernel_clock, cost);
	drain->options = options;
	drain->sample = session->sample;
	drain->sink.flight = options->flight_size ? &session->flight : NULL;
	drain->sink.watcher = options->watcher;
	struct error *error = open_kernel_source(options, &drain->sink.off_cpu.source);
	write_start(session, cost);
	uint64_t shortest_ns = UINT64_MAX;
	VEC_EACH(trigger, &options->selection.triggers)
		shortest_ns = MIN(shortest_ns, trigger->limit_ns);
	if (options->selection.triggers.count)
		flight_watch(&session->flight, shortest_ns);
	if (options->watcher)
		sink_add_walk(&drain->sink, &options->watcher->visitor);
	if (options->budget_percent > 0) {
		// Counting cannot be muted.
		budget_init(drain->budget = &session->budget, &drain->sink, options->budget_percent,
			    !goroutine_choice_mutes(&go_settings(&options->selection)->choice));
		sink_add_walk(&drain->sink, &session->budget.visitor);
	}
	if (session->kernel_clock && options->clock == CLOCK_CHOICE_AUTO)
		sink_notice(&drain->sink,
			    "the kernel does not trust this machine's TSC, so probes ask the kernel for the time, "
			    "which is far slower; --clock tsc overrides this");
	return error;
}

static void close_sink(struct session *session)
{
	struct sink *sink = &session->drain.sink;
	flight_deinit(&session->flight);
	budget_deinit(&session->budget);
	sink_deinit(sink);
	if (sink->writer != session->file)
		error_destroy(trace_writer_close(sink->writer, NULL));
}

struct error *record_run(struct record_options *options, struct record_result *result)
{
	*result = (struct record_result){0};
	struct inheritance inheritance;
	AUTO_CLOSE int signal_fd = take_signals(&inheritance, options->flight_size);
	AUTO_CLOSE int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (signal_fd < 0 || wake_fd < 0)
		return error_from_errno("cannot prepare to record");
	struct cache *cache;
	struct trace_writer *writer;
	TRY(cache_create(&cache));
	struct error *error = trace_writer_create(options->output, &writer);
	if (error) {
		cache_destroy(cache);
		return error;
	}

	struct session session = {options, .file = writer, .wake_fd = wake_fd, .lock = PTHREAD_MUTEX_INITIALIZER};
	session.kernel_clock = options->clock == CLOCK_CHOICE_AUTO ? !machine_clock_is_steady()
								   : options->clock == CLOCK_CHOICE_KERNEL;
	session.sample = go_settings(&options->selection)->cgo ? LOOP_FENCED_AMID_GLUE
			 : options->precise                    ? LOOP_FENCED_AMID_WORK
							       : LOOP_PLAIN_ALONE;
	catalog_init(&session.catalog, &options->selection, cache, options->on_progress);
	error = open_sink(&session);
	error = error ? error : drain_start(&session.drain, wake_fd);
	if (!error) {
		error = run_session(&session, signal_fd, &inheritance, result);
		drain_stop(&session.drain);
	}
	if (!error)
		finish_trace(&session, result);
	close_sink(&session);
	catalog_deinit(&session.catalog);
	VEC_FREE(&session.processes);
	struct error *write_error = trace_writer_close(writer, &result->file_size);
	return error_first(
		error, error_advise(write_error,
				    "the trace holds what came before, and the program was left to finish untraced"));
}
