// The record and detach commands.
#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/units.h"
#include "cli/recording.h"
#include "features/go/settings.h"
#include "features/locks/settings.h"
#include "features/sched/settings.h"
#include "features/values/options.h"
#include "features/values/settings.h"

static const char DEFAULT_TRACE[] = "weft.trace";

const char *const KERNEL_NAMES[] = {[KERNEL_NONE] = "none", [KERNEL_PERF] = "perf", [KERNEL_BPF] = "bpf", NULL};

static struct error *option_flight(const char *value, void *target)
{
	const uint64_t least = 256 << 10;
	TRY(parse_size(value, target));
	return *(uint64_t *)target >= least ? NULL : error_create("the size must be at least 256K");
}

static struct error *option_trigger(const char *value, void *target)
{
	const char *mark = strrchr(value, '>');
	struct trigger trigger = {0};
	if (!mark || mark == value)
		return error_create("'%s' is not a trigger; write GLOB>TIME in quotes, as in 'handle>20ms'", value);
	TRY(option_limit(mark + 1 + strspn(mark + 1, " "), &trigger.limit_ns));
	while (mark > value + 1 && mark[-1] == ' ')
		mark--;
	patterns_add(&trigger.glob, trigger.text = must_strndup(value, (size_t)(mark - value)));
	VEC_PUSH((trigger_vec *)target, trigger);
	return NULL;
}

static void say_snapshot(const char *path, const char *cause, struct error *error)
{
	if (error)
		say("%s, but the snapshot failed: %s", cause, error->message);
	else
		say("%s; wrote %s", cause, path);
	error_destroy(error);
}

static void say_attached(const struct record_options *options, struct attachment attachment)
{
	AUTO_FREE char *processes = recording_describe_pids(options, attachment.process_count);
	bool is_one = attachment.process_count == 1;
	say("attached to %s, %s paused twice, the %s time for %s; %s", processes,
	    is_one ? "which was" : "each of which was", is_one ? "longer" : "longest",
	    label_duration(attachment.paused_ns).text, options->duration_ns ? "recording" : "recording until Ctrl-C");
}

static void say_slowdown(const struct overhead *overhead)
{
	// Past this, the estimate's own error is larger than what remains of the time.
	const double most = 20;
	uint64_t own_ns = overhead->span_ns - MIN(overhead->probes_ns + overhead->waiting_ns, overhead->span_ns);
	double ratio = (double)MAX(overhead->span_ns, 1) / (double)MAX(own_ns, 1);
	int decimals = ratio < 2 ? 2 : ratio > most ? 0 : 1;
	say("estimated slowdown %s%.*fx: the busiest thread spent %s in probes and %s waiting for weft",
	    ratio > most ? "over " : "", decimals, MIN(ratio, most), label_duration(overhead->probes_ns).text,
	    label_duration(overhead->waiting_ns).text);
}

static const char *reader_for(const struct record_options *options)
{
	const struct selection *selection = &options->selection;
	if (selection->purpose == PLAN_TO_COUNT)
		return "report";
	if (value_settings(selection)->arguments.count || value_settings(selection)->static_probes.count)
		return "replay";
	return lock_settings(selection)->enabled    ? "locks"
	       : sched_settings(selection)->enabled ? "sched"
	       : go_settings(selection)->cgo        ? "cgo"
						    : "report";
}

static void say_summary(const struct record_options *options, const struct record_result *result)
{
	AUTO_FREE char *processes = result->processes > 1
					    ? must_format(" in %s processes", label_count(result->processes).text)
					    : must_strdup("");
	// A flight recorder's calls are only the newest, and its processes are all that there were.
	say("%s%s, %s lost; %s traced, %s skipped", label_things(result->calls, "call").text,
	    options->flight_size ? "" : processes, label_things(result->lost_events, "event").text,
	    label_things(result->functions_traced, "function").text,
	    label_count(result->functions_selected - result->functions_traced).text);
	if (value_settings(&options->selection)->static_probes.count && !options->flight_size)
		say("%s of static probes", label_things(result->marker_hits, "hit").text);
	if (options->flight_size)
		say("those are the calls of the last %s, of a recording of %s%s",
		    label_duration(result->to_ns - MIN(result->from_ns, result->to_ns)).text,
		    label_duration(result->to_ns).text, processes);
	if (result->demoted[0] + result->demoted[1])
		say("to keep the budget, weft demoted %s to counting and unpatched %s",
		    label_things(result->demoted[0], "function").text, label_count(result->demoted[1]).text);
	if (result->calls)
		say_slowdown(&result->busiest);
	if (result->planning_ns >= NS_PER_S)
		say("planning the patches took %s; the cache shortens that next time, and so does -L with fewer "
		    "modules",
		    label_duration(result->planning_ns).text);
	if (result->restore_pause_ns)
		say("the original code is back in place; that paused the program for %s",
		    label_duration(result->restore_pause_ns).text);
	AUTO_FREE char *quoted = shell_quote(options->output);
	bool is_default = !strcmp(options->output, DEFAULT_TRACE);
	say("wrote %s (%s); next: weft %s%s%s", options->output, label_size(result->file_size).text,
	    reader_for(options), is_default ? "" : " ", is_default ? "" : quoted);
}

static int exit_status(struct record_result *result, struct error *error)
{
	recording_say_notices(result);
	if (error)
		return conclude(error, !result->exec_errno            ? EXIT_RECORD_FAILED
				       : result->exec_errno == ENOENT ? EXIT_NOT_FOUND
								      : EXIT_CANNOT_RUN);
	if (!result->command_ended)
		return 0;
	return WIFSIGNALED(result->wait_status) ? 128 + WTERMSIG(result->wait_status)
						: WEXITSTATUS(result->wait_status);
}

static void refuse_conflicts(const struct command *command, const struct record_options *options, bool count)
{
	const struct selection *selection = &options->selection;
	const struct {
		bool found;
		const char *text;
	} conflicts[] = {
		{selection->triggers.count && !options->flight_size, "--trigger needs --flight, as in --flight 16M"},
		{count && (options->budget_percent > 0 || options->flight_size || options->min_duration_ns ||
			   options->precise),
		 "--count records no times, so it does not go with --budget, --flight, --min-duration, --precise or "
		 "--cgo"},
		{count && goroutine_choice_mutes(&go_settings(selection)->choice),
		 "--count does not know where a call is made, so it does not go with --under, --goroutine or --label"},
		{options->flight_size && (options->budget_percent > 0 || options->min_duration_ns),
		 "--flight leaves events unread, so it does not go with --budget or --min-duration"},
		{value_settings(selection)->arguments.count && (count || options->budget_percent > 0),
		 "--args needs every call that it names, so it does not go with --count or --budget; choose less with "
		 "-F"},
		{go_settings(selection)->cgo && (options->budget_percent > 0 || options->min_duration_ns),
		 "--cgo needs every stage of a call, so it does not go with --budget or --min-duration"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(conflicts); i++)
		if (conflicts[i].found)
			command_misuse(command, "%s", conflicts[i].text);
}

static int run_record(const struct command *command, int argc, char **argv)
{
	struct record_options options = {DEFAULT_TRACE, .kernel = -1, .on_snapshot = say_snapshot};
	struct selection *selection = &options.selection;
	selection_init(selection);
	bool count = false;
	const struct option_spec own[] = {
		{'o', "output", "FILE", "Where to write; weft.trace by default", option_text, &options.output},
		{0, "count", NULL, "Count calls, without times", option_flag, &count},
		{0, "min-duration", "TIME", "Keep shorter calls in the totals, but out of the timeline", option_limit,
		 &options.min_duration_ns},
		{0, "flight", "SIZE", "Keep only the newest events; write them at the end, or on SIGUSR1",
		 option_flight, &options.flight_size},
		{0, "trigger", "GLOB>TIME", "With --flight: also write them when such a call takes longer",
		 option_trigger, &selection->triggers},
		{0, "args", "GLOB[(TYPES)]", "Record arguments and results, as in 'open(str,hex)->int'",
		 option_arguments, selection},
		{0, "when", "EXPR", "Keep only the calls of the --args before it for which this holds", option_when,
		 selection},
		{0, "usdt", "PROVIDER:NAME", "Record these static probes; types may follow, as for --args",
		 option_marker, selection},
		{0, "cgo", NULL, "Time the stages of cgo calls; implies --precise", option_flag,
		 &go_settings(selection)->cgo},
		{0, "sched", NULL, "Record time off the CPU, and system calls that sleep", option_flag,
		 &sched_settings(selection)->enabled},
		{0, "locks", NULL, "Record locks and futexes; implies --sched", option_flag,
		 &lock_settings(selection)->enabled},
		OPTION_CHOICE(0, "kernel", "SOURCE", "Where switches come from, if not the best that is allowed",
			      &options.kernel, KERNEL_NAMES),
		{0},
	};
	recording_parse(&options, command, argc, argv, own);
	value_options_finish(command, selection);
	options.precise |= go_settings(selection)->cgo;
	refuse_conflicts(command, &options, count);
	selection->purpose = count ? PLAN_TO_COUNT : selection->purpose;
	sched_settings(selection)->enabled |= lock_settings(selection)->enabled || options.kernel > KERNEL_NONE;
	options.on_started = options.command ? NULL : say_attached;
	options.on_progress = isatty(STDERR_FILENO) ? recording_show_progress : NULL;

	struct record_result result;
	struct error *error = record_run(&options, &result);
	bool failed = error;
	int status = exit_status(&result, error);
	if (!failed)
		say_summary(&options, &result);
	recording_deinit(&options);
	return status;
}

static int run_detach(const struct command *command, int argc, char **argv)
{
	int first = command_parse(command, argc, argv, (const struct option_spec *[]){NULL}, false);
	pid_t pid = 0;
	if (argc - first != 1 || error_discard(option_pid(argv[first], &pid)))
		command_misuse(command, "detach takes one process id");
	uint64_t paused_ns;
	struct error *error = error_wrap(record_detach(pid, &paused_ns), "cannot restore process %d", pid);
	if (!error)
		say("process %d has its original code back, and was paused for %s", pid,
		    label_duration(paused_ns).text);
	return conclude(error, EXIT_FAILURE);
}

const struct command record_command = {
	"record", "Trace a command or a running process",
	"weft record [OPTION...] -- COMMAND [ARG...]\n       weft record [OPTION...] -p PID",
	"weft record -N 'std::*' -o run.trace -- ./server --port 8080", run_record};
const struct command detach_command = {"detach", "Restore a process whose recorder was killed", "weft detach PID",
				       "weft detach 4242", run_detach};
