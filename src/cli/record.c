// The record and detach commands.
#include <stdio.h>

#include "base/units.h"
#include "cli/fetching.h"
#include "cli/overhead.h"
#include "cli/recording.h"
#include "control/attach.h"

static const char DEFAULT_TRACE[] = "weft.trace";

const char *const KERNEL_NAMES[] = {[KERNEL_NONE] = "none", [KERNEL_PERF] = "perf", [KERNEL_BPF] = "bpf", NULL};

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

static void say_slowdown(const struct trace_overhead *overhead)
{
	AUTO_FREE char *parts = overhead_describe(overhead);
	say("estimated slowdown %s: %s", overhead_slowdown(overhead).text, parts);
}

// A budget would not have spared the planning, and a moment's delay is not worth a word.
static void suggest_budget(const struct record_options *options, const struct record_result *result)
{
	const double much = 0.5;
	const uint64_t noticeable_ns = 250 * NS_PER_MS;
	const struct trace_overhead *overhead = &result->captured.end.overhead;
	if (options->budget_percent > 0 || options->selection.purpose == PLAN_TO_COUNT || !overhead->own_ns)
		return;
	uint64_t waiting_ns = overhead->waiting_ns - MIN(result->planning_ns, overhead->waiting_ns);
	uint64_t avoidable_ns = overhead->probes_ns + waiting_ns;
	if (avoidable_ns >= noticeable_ns && (double)avoidable_ns >= much * (double)overhead->own_ns)
		say("tracing every call slowed the program %s; --budget 2%% bounds that, and samples what it does not "
		    "trace",
		    overhead_slowdown(overhead).text);
}

static const char *reader_for(const struct record_options *options)
{
	if (options->selection.purpose == PLAN_TO_COUNT)
		return "report";
	FEATURES_WITH(i, recording, reader) {
		const char *reader = FEATURES[i]->recording->reader(options);
		if (reader)
			return reader;
	}
	return "report";
}

static void say_summary(const struct record_options *options, const struct record_result *result)
{
	const struct capture_result *captured = &result->captured;
	AUTO_FREE char *processes =
		captured->tallies.processes > 1
			? must_format(" in %s processes", label_count(captured->tallies.processes).text)
			: must_strdup("");
	// A flight recorder's calls are only the newest, and its processes are all that there were.
	say("%s%s, %s lost; %s traced, %s skipped", label_things(captured->end.calls, "call").text,
	    options->flight_size ? "" : processes, label_things(captured->end.lost_events, "event").text,
	    label_things(result->functions_traced, "function").text,
	    label_count(result->functions_selected - result->functions_traced).text);
	FEATURES_WITH(i, recording, summarise)
		FEATURES[i]->recording->summarise(options, result);
	if (options->flight_size)
		say("those are the calls of the last %s, of a recording of %s%s",
		    label_duration(captured->end.duration_ns - MIN(captured->from_ns, captured->end.duration_ns)).text,
		    label_duration(captured->end.duration_ns).text, processes);
	if (captured->counted_functions + captured->unpatched_functions)
		say("to keep the budget, weft demoted %s to counting and unpatched %s",
		    label_things(captured->counted_functions, "function").text,
		    label_count(captured->unpatched_functions).text);
	if (captured->end.overhead.own_ns && (captured->end.calls || captured->tallies.samples))
		say_slowdown(&captured->end.overhead);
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
	suggest_budget(options, result);
}

static void refuse_conflicts(const struct command *command, const struct record_options *options)
{
	const struct selection *selection = &options->selection;
	bool counts = selection->purpose == PLAN_TO_COUNT;
	bool reads_every_event = options->budget_percent > 0 || options->min_duration_ns;
	if (selection->triggers.count && !options->flight_size)
		command_misuse(command, "--trigger needs --flight, as in --flight 16M");
	if (counts && (reads_every_event || options->flight_size || options->precise))
		command_misuse(command, "--count records no times, so it does not go with --budget, --flight, "
					"--min-duration or --precise");
	if (counts && selection->roots.count)
		command_misuse(command, "--count does not know where a call is made, so it does not go with --under");
	if (options->flight_size && options->min_duration_ns)
		command_misuse(command, "--flight leaves events unread, so it does not go with --min-duration");
}

static int run_record(const struct command *command, int argc, char **argv)
{
	struct record_options options = {.output = DEFAULT_TRACE, .kernel = -1, .on_snapshot = say_snapshot};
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
	};
	AUTO_VEC option_vec specs = {0};
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		VEC_PUSH(&specs, own[i]);
	FEATURES_WITH(i, recording, add_options)
		FEATURES[i]->recording->add_options(&options, &specs);
	VEC_PUSH(&specs, (struct option_spec){0});
	recording_parse(&options, command, argc, argv, specs.items);
	if (count)
		selection->purpose = PLAN_TO_COUNT;
	recording_settle(&options, command);
	refuse_conflicts(command, &options);

	options.on_started = options.command ? NULL : say_attached;
	options.on_progress = isatty(STDERR_FILENO) ? recording_show_progress : NULL;

	fetching_prepare_recording(&options);
	struct record_result result;
	struct error *error = record_run(&options, &result);
	fetching_end_recording();
	bool failed = error;
	int status = recording_exit_status(&result, error);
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
