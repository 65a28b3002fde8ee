#include "cli/recording.h"

#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/units.h"
#include "present/escape.h"

static const char *const CLOCKS[] = {
	[CLOCK_CHOICE_AUTO] = "auto", [CLOCK_CHOICE_TSC] = "tsc", [CLOCK_CHOICE_KERNEL] = "kernel", NULL};

struct error *option_pid(const char *value, void *target)
{
	uint64_t number;
	if (error_discard(parse_count(value, &number)) || !number || number > INT32_MAX)
		return error_create("'%s' is not a process id", value);
	*(pid_t *)target = (pid_t)number;
	return NULL;
}

static struct error *option_pids(const char *value, void *target)
{
	index_vec *pids = target;
	pid_t pid = 0;
	TRY(option_pid(value, &pid));
	VEC_EACH(earlier, pids)
		if ((pid_t)*earlier == pid)
			return NULL;
	VEC_PUSH(pids, (uint32_t)pid);
	return NULL;
}

struct error *option_limit(const char *value, void *target)
{
	TRY(parse_duration(value, target));
	return *(uint64_t *)target ? NULL : error_create("the time must be more than zero");
}

static struct error *option_budget(const char *value, void *target)
{
	TRY(option_percent(value, target));
	return *(double *)target > 0 ? NULL : error_create("the budget must be more than zero");
}

struct error *option_flight(const char *value, void *target)
{
	const uint64_t least = 256 << 10;
	TRY(parse_size(value, target));
	return *(uint64_t *)target >= least ? NULL : error_create("the size must be at least 256K");
}

struct error *option_trigger(const char *value, void *target)
{
	const char *sign = strrchr(value, '>');
	struct trigger trigger = {0};
	if (!sign || sign == value)
		return error_create("'%s' is not a trigger; write GLOB>TIME in quotes, as in 'handle>20ms'", value);
	TRY(option_limit(sign + 1 + strspn(sign + 1, " "), &trigger.limit_ns));
	while (sign > value + 1 && sign[-1] == ' ')
		sign--;
	patterns_add(&trigger.glob, trigger.text = must_strndup(value, (size_t)(sign - value)));
	VEC_PUSH((trigger_vec *)target, trigger);
	return NULL;
}

void recording_parse(struct record_options *options, const struct command *command, int argc, char **argv,
		     const struct option_spec *own)
{
	int clock = CLOCK_CHOICE_AUTO;
	struct selection *selection = &options->selection;
	const struct option_spec choices[] = {
		{'p', "pid", "PID", "Attach to a running process; repeatable", option_pids, &options->pids},
		{0, "children", NULL, "With -p: also attach to the descendants that exist already", option_flag,
		 &options->children},
		{'F', NULL, "GLOB", "Only these functions, in any module", option_pattern, &selection->only},
		{'N', NULL, "GLOB", "Never these functions", option_pattern, &selection->never},
		{'L', NULL, "GLOB", "Only these modules, by file name; '*' includes libc", option_pattern,
		 &selection->modules},
		{0, "under", "GLOB", "Only these functions and the calls inside them", option_pattern,
		 &selection->roots},
		{0, "budget", "PERCENT", "Hold the slowdown to this, by giving up the hottest functions", option_budget,
		 &options->budget_percent},
		{0, "keep", "GLOB", "With --budget: time every call of these, whatever it costs", option_pattern,
		 &selection->kept},
		{0, "duration", "TIME", "Restore the program and stop after this long", option_limit,
		 &options->duration_ns},
		{0},
	};
	const struct option_spec means[] = {
		{0, "precise", NULL, "Fence the clock: slower, but right for tiny functions", option_flag,
		 &options->precise},
		OPTION_CHOICE(0, "clock", "CLOCK", "Where probes get the time", &clock, CLOCKS),
		{0, "trust-seccomp", NULL, "Attach despite a seccomp filter that cannot be read", option_flag,
		 &options->trust_seccomp},
		{0},
	};
	AUTO_VEC option_vec more_choices = {0};
	FEATURES_WITH(i, recording, add_choices)
		FEATURES[i]->recording->add_choices(options, &more_choices);
	VEC_PUSH(&more_choices, (struct option_spec){0});

	const struct option_spec *const groups[] = {choices, more_choices.items, own, means, NULL};
	int first = command_parse(command, argc, argv, groups, true);
	if (first < argc && options->pids.count)
		command_misuse(command, "give a command or -p, not both");
	if (first < argc && options->children)
		command_misuse(command, "--children goes with -p; a command's descendants are always traced");
	if (options->subject && (first < argc || options->pids.count))
		command_misuse(command, "give only one of a command, -p, --name and --cgroup");
	if (first == argc && !options->pids.count && !options->subject)
		command_misuse(command, "%s needs a command, as in 'weft %s -- ls', or -p PID", command->name,
			       command->name);
	if (selection->kept.count && !(options->budget_percent > 0))
		command_misuse(command, "--keep needs --budget, as in --budget 2%%; without one, every call is timed");
	options->command = first < argc ? argv + first : NULL;
	options->clock = (enum clock_choice)clock;
	selection->purpose = options->budget_percent > 0 ? PLAN_TO_DEMOTE : PLAN_TO_TIME;
}

void recording_settle(struct record_options *options, const struct command *command)
{
	FEATURES_WITH(i, recording, settle)
		FEATURES[i]->recording->settle(command, options);
}

void recording_deinit(struct record_options *options)
{
	selection_deinit(&options->selection);
	VEC_FREE(&options->pids);
}

char *recording_describe_pids(const struct record_options *options, size_t count)
{
	if (count == 1)
		return must_format("process %u", options->pids.items[0]);
	return must_format("process %u and %s", options->pids.items[0], label_things(count - 1, "other").text);
}

void recording_show_progress(const char *step, const char *module, uint64_t done, uint64_t total)
{
	const uint64_t patience_ns = 300 * NS_PER_MS, interval_ns = 100 * NS_PER_MS;
	static uint64_t next_ns, last_ns;
	static bool shown;
	uint64_t now_ns = monotonic_ns();
	// Steps that follow each other closely are one piece of work.
	if (now_ns - last_ns > 3 * patience_ns)
		next_ns = now_ns + patience_ns;
	last_ns = now_ns;
	if (shown && done == total)
		fputs("\r\033[K", stderr);
	shown &= done < total;
	if (done == total || now_ns < next_ns)
		return;
	AUTO_FREE char *name = escape_text(module, "");
	fprintf(stderr, "\r\033[Kweft: %s %.40s, %d%%", step, name, (int)(100 * done / total));
	shown = true;
	next_ns = now_ns + interval_ns;
}

void recording_say_notices(struct record_result *result)
{
	VEC_EACH(notice, &result->captured.notices)
		say("%s", *notice);
	strings_deinit(&result->captured.notices);
}

int recording_exit_status(struct record_result *result, struct error *error)
{
	recording_say_notices(result);
	if (error && result->exec_errno)
		return conclude(error, result->exec_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
	if (error)
		return conclude(error, EXIT_RECORD_FAILED);
	if (!result->command_ended)
		return 0;
	return WIFSIGNALED(result->wait_status) ? 128 + WTERMSIG(result->wait_status)
						: WEXITSTATUS(result->wait_status);
}
