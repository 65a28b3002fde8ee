// The record and detach commands.
#include "record/record.h"

#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/units.h"
#include "cli/command.h"
#include "trace/format.h"

static const char DEFAULT_TRACE[] = "weft.trace";
static const char *const CLOCKS[] = {
	[CLOCK_CHOICE_AUTO] = "auto", [CLOCK_CHOICE_TSC] = "tsc", [CLOCK_CHOICE_KERNEL] = "kernel", NULL};

const char *const KERNEL_NAMES[] = {[KERNEL_NONE] = "none", [KERNEL_PERF] = "perf", [KERNEL_BPF] = "bpf", NULL};

static struct error *option_pid(const char *value, void *target)
{
	uint64_t number;
	if (error_discard(parse_count(value, &number)) || !number || number > INT32_MAX)
		return error_create("'%s' is not a process id", value);
	*(pid_t *)target = (pid_t)number;
	return NULL;
}

static struct error *option_limit(const char *value, void *target)
{
	TRY(parse_duration(value, target));
	return *(uint64_t *)target ? NULL : error_create("the time must be more than zero");
}

static void say_attached(const struct record_options *options, uint64_t paused_ns)
{
	say("attached to process %d, which was paused twice, the longer time for %s; %s", options->pid,
	    label_duration(paused_ns).text, options->duration_ns ? "recording" : "recording until Ctrl-C");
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
	return selection->locks ? "locks" : selection->sched ? "sched" : selection->cgo ? "cgo" : "report";
}

static void say_summary(const struct record_options *options, const struct record_result *result)
{
	AUTO_FREE char *processes = result->processes > 1
					    ? must_format(" in %s processes", label_count(result->processes).text)
					    : must_strdup("");
	say("%s calls%s, %s events lost; %s functions traced, %s skipped", label_count(result->calls).text, processes,
	    label_count(result->lost_events).text, label_count(result->functions_traced).text,
	    label_count(result->functions_selected - result->functions_traced).text);
	if (result->calls)
		say_slowdown(&result->busiest);
	if (result->restore_pause_ns)
		say("the original code is back in place; that paused the program for %s",
		    label_duration(result->restore_pause_ns).text);
	AUTO_FREE char *quoted = shell_quote(options->output);
	bool is_default = !strcmp(options->output, DEFAULT_TRACE);
	say("wrote %s (%s); next: weft %s%s%s", options->output, label_size(result->file_size).text,
	    reader_for(options), is_default ? "" : " ", is_default ? "" : quoted);
}

static int status_of(const struct record_result *result)
{
	if (!result->command_ended)
		return 0;
	return WIFSIGNALED(result->wait_status) ? 128 + WTERMSIG(result->wait_status)
						: WEXITSTATUS(result->wait_status);
}

static int run_record(const struct command *command, int argc, char **argv)
{
	struct record_options options = {DEFAULT_TRACE, .kernel = -1};
	int clock = CLOCK_CHOICE_AUTO;
	const struct option_spec specs[] = {
		{'o', "output", "FILE", "Where to write; weft.trace by default", option_text, &options.output},
		{'p', "pid", "PID", "Attach to a running process", option_pid, &options.pid},
		{'F', NULL, "GLOB", "Only these functions, in any module", option_pattern, &options.selection.only},
		{'N', NULL, "GLOB", "Never these functions", option_pattern, &options.selection.never},
		{'L', NULL, "GLOB", "Only these modules, by file name; '*' includes libc", option_pattern,
		 &options.selection.modules},
		{0, "goroutine", "GLOB|ID", "Only the goroutines with this start function or id", option_pattern,
		 &options.selection.choice.goroutines},
		{0, "label", "KEY=VALUE", "Only goroutines while they have this pprof label", option_label,
		 &options.selection.choice.labels},
		{0, "cgo", NULL, "Time the stages of cgo calls; implies --precise", option_flag,
		 &options.selection.cgo},
		{0, "sched", NULL, "Record time off the CPU, and system calls that sleep", option_flag,
		 &options.selection.sched},
		{0, "locks", NULL, "Record locks and futexes; implies --sched", option_flag, &options.selection.locks},
		OPTION_CHOICE(0, "kernel", "SOURCE", "Where switches come from, if not the best that is allowed",
			      &options.kernel, KERNEL_NAMES),
		{0, "duration", "TIME", "Restore the program and stop after this long", option_limit,
		 &options.duration_ns},
		{0, "precise", NULL, "Fence the clock: slower, but right for tiny functions", option_flag,
		 &options.precise},
		OPTION_CHOICE(0, "clock", "CLOCK", "Where probes get the time", &clock, CLOCKS),
		{0, "trust-seccomp", NULL, "Attach despite a seccomp filter that cannot be read", option_flag,
		 &options.trust_seccomp},
		{0},
	};
	int first = command_parse(command, argc, argv, (const struct option_spec *[]){specs, NULL}, true);
	if ((first < argc) == (options.pid != 0))
		command_misuse(command, options.pid ? "give a command or -p, not both"
						    : "record needs a command, as in 'weft record -- ls', or -p PID");
	options.command = options.pid ? NULL : argv + first;
	options.clock = (enum clock_choice)clock;
	options.precise |= options.selection.cgo;
	options.selection.sched |= options.selection.locks || options.kernel > KERNEL_NONE;
	options.on_started = options.pid ? say_attached : NULL;

	struct record_result result;
	struct error *error = record_run(&options, &result);
	VEC_EACH(notice, &result.notices)
		say("%s", *notice);
	strings_deinit(&result.notices);
	selection_deinit(&options.selection);
	if (error)
		return conclude(error, !result.exec_errno            ? EXIT_RECORD_FAILED
				       : result.exec_errno == ENOENT ? EXIT_NOT_FOUND
								     : EXIT_CANNOT_RUN);
	say_summary(&options, &result);
	return status_of(&result);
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
