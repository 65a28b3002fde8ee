#include "cli/reading.h"

#include "base/demangle.h"
#include "base/units.h"
#include "cli/absence.h"
#include "cli/hooks.h"
#include "model/hooks.h"
#include "present/stacks.h"

enum output_format choose_format(const struct command *command, bool json, bool csv)
{
	if (json && csv)
		command_misuse(command, "give --json or --csv, not both");
	if (json)
		return OUTPUT_JSON;
	return csv ? OUTPUT_CSV : OUTPUT_TEXT;
}

static void drop_filter(const struct command *command, pattern_vec *patterns, const char *option, const char *instead)
{
	if (patterns->count)
		say("%s has no effect on %s; choose with %s", option, command->name, instead);
	patterns_deinit(patterns);
}

static void drop_meaningless_filters(const struct command *command, struct filter *filter, unsigned flags)
{
	if (flags & READ_NO_FUNCTIONS) {
		const char *instead = flags & READ_NO_UNDER ? task_terms()->option : "--under";
		drop_filter(command, &filter->only, "-F", instead);
		drop_filter(command, &filter->never, "-N", instead);
	}
	if (flags & READ_NO_UNDER)
		drop_filter(command, &filter->under, "--under", task_terms()->option);
	if (flags & READ_NO_THREADS)
		drop_filter(command, &filter->threads, "--thread", task_terms()->option);
}

int reading_parse(struct reading *reading, const struct command *command, int argc, char **argv,
		  const struct option_spec *own, unsigned flags)
{
	*reading = (struct reading){.filter = FILTER_EVERYTHING, .limit = UINT64_MAX, .flags = flags};
	struct filter *filter = &reading->filter;
	bool json = false;
	bool csv = false;
	const struct option_spec none[] = {{0}};
	const struct option_spec filters[] = {
		{'F', NULL, "GLOB", "Only these functions", option_pattern, &filter->only},
		{'N', NULL, "GLOB", "Never these functions; their time goes to their callers", option_pattern,
		 &filter->never},
		{0, "under", "GLOB", "Only these functions and the calls inside them", option_pattern, &filter->under},
		{0, "thread", "ID|GLOB", "Only the threads with this id or name", option_pattern, &filter->threads},
		{0},
	};
	AUTO_VEC filter_option_vec of_features = {0};
	FEATURES_WITH(i, commands, add_filters) {
		FEATURES[i]->commands->add_filters(&of_features, filter);
	}
	VEC_PUSH(&of_features, (struct option_spec){0});
	const struct option_spec times[] = {
		{0, "from", "TIME", "Only what happened after this time, as in 250ms", option_duration,
		 &filter->from_ns},
		{0, "to", "TIME", "Only what happened before this time", option_duration, &filter->to_ns},
		{0, "raw", NULL, "Leave the probes' own cost in the times", option_flag, &filter->raw},
		{0, "no-inline", NULL, "Give the time of inlined and interpreted functions to the native ones",
		 option_flag, &reading->is_native_only},
		{0},
	};
	const struct option_spec limits[] = {{0, "limit", "N", "At most this many rows", option_count, &reading->limit},
					     {0}};
	const struct option_spec tables[] = {{0, "csv", NULL, "Print CSV", option_flag, &csv}, {0}};
	const struct option_spec always[] = {{0, "json", NULL, "Print JSON", option_flag, &json}, {0}};
	bool has_filters = flags & READ_FILTERS;
	const struct option_spec *groups[] = {
		own ? own : none,
		has_filters ? filters : none,
		has_filters ? of_features.items : none,
		has_filters ? times : none,
		flags & READ_LIMIT ? limits : none,
		flags & READ_CSV ? tables : none,
		always,
		NULL,
	};
	int first = command_parse(command, argc, argv, groups, false);
	if (filter->from_ns >= filter->to_ns)
		command_misuse(command, "--from must be earlier than --to");
	reading->format = choose_format(command, json, csv);
	drop_meaningless_filters(command, filter, flags);
	return first;
}

struct error *reading_open_trace(struct reading *reading, const char *path)
{
	TRY(trace_open(path, &reading->trace));
	struct trace *trace = reading->trace;
	trace->is_native_only = reading->is_native_only;
	if (trace->is_native_only)
		places_make_frames(trace);
	// A call might then be shown under a function that did not make it.
	if (reading->filter.only.count || reading->filter.never.count)
		map_clear(&trace->position_by_call);
	return NULL;
}

struct error *reading_open(struct reading *reading, const struct command *command, int count, char **operands,
			   unsigned flags)
{
	if (count > 1)
		command_misuse(command, "%s reads one trace, but was given both %s and %s", command->name, operands[0],
			       operands[1]);
	TRY(reading_open_trace(reading, count ? operands[0] : "weft.trace"));
	bool needs_stacks = (flags & READ_STACKS) || reading->filter.under.count;
	bool samples_will_do = (flags & READ_SAMPLES) && trace_has_samples(reading->trace);
	return needs_stacks && !samples_will_do ? trace_require_times(reading->trace) : NULL;
}

struct error *reading_init(struct reading *reading, const struct command *command, int argc, char **argv,
			   const struct option_spec *own, unsigned flags)
{
	int first = reading_parse(reading, command, argc, argv, own, flags);
	return reading_open(reading, command, argc - first, argv + first, flags);
}

void reading_deinit(struct reading *reading)
{
	trace_destroy(reading->trace);
	filter_deinit(&reading->filter);
	free(reading->hints);
}

void reading_begin(struct reading *reading, FILE *out)
{
	reading->json = (struct json){out};
	if (reading->format == OUTPUT_JSON)
		json_open(&reading->json, NULL, '{');
}

void say_misses(const pattern_vec *patterns, const char *option, const char *noun)
{
	VEC_EACH(pattern, patterns) {
		AUTO_FREE char *text = pattern->matched ? NULL : pattern_describe_miss(pattern, option, noun);
		if (text)
			say("%s", text);
	}
}

char *reading_shortfall(const struct trace *trace, const struct walk_summary *summary)
{
	if (trace->damage)
		return must_format("%s, and was read up to the last whole chunk before that", trace->damage);
	if (!trace->has_end)
		return must_strdup(
			"it has no end: its recorder is still running, was killed, or ran out of disk space");
	if (summary->lost_events)
		return must_format("%s events were lost; 'weft replay' shows where",
				   label_count(summary->lost_events).text);
	if (trace->end.failed)
		return must_strdup("a process could not be restored; 'weft info' says why");
	if (!trace->gaps.count)
		return NULL;
	return must_format("%s%s", trace->gaps.items[0], trace->gaps.count > 1 ? "; 'weft info' lists the rest" : "");
}

// For a trace that was recorded with a minimum duration.
static void add_short_calls(const struct reading *reading, const struct walk_summary *summary, string_vec *caveats)
{
	const struct task_terms *terms = task_terms();
	struct label least = label_duration(reading->trace->start.min_duration_ns);
	struct label unplaced = label_count(summary->unplaced_calls);
	if (summary->unplaced_calls || summary->stopped_early)
		VEC_PUSH(caveats, must_format("%s calls under %s are left out here; only 'weft report' without "
					      "--under, %s or %s has them",
					      summary->stopped_early ? "any" : unplaced.text, least.text, terms->option,
					      terms->label_option));
	bool hides_functions = reading->filter.only.count || reading->filter.never.count;
	if (hides_functions && !summary->unplaced_calls)
		VEC_PUSH(caveats,
			 must_format("calls under %s that -F or -N hides are missing from their callers' own time",
				     least.text));
}

static void add_demotions(const struct trace *trace, string_vec *caveats)
{
	AUTO_FREE bool *is_demoted = NEW_ARRAY(bool, trace->demotions.count ? trace->functions.count : 0);
	uint64_t demoted = 0;
	VEC_EACH(demotion, &trace->demotions) {
		demoted += demotion->to != DEMOTED_NOT && !is_demoted[demotion->function];
		is_demoted[demotion->function] |= demotion->to != DEMOTED_NOT;
	}
	if (!demoted)
		return;
	const char *effect = trace_has_samples(trace)
				     ? "only some of their calls are timed, but CPU times cover them all"
				     : "their later calls are not timed, and count as their callers' own time";
	VEC_PUSH(caveats, must_format("to keep the budget, weft demoted %s of the functions; %s",
				      label_count(demoted).text, effect));
}

static void add_unpatched_modules(const struct trace *trace, string_vec *caveats)
{
	const char *first = NULL;
	uint64_t count = 0;
	VEC_EACH(module, &trace->modules)
		if (module->ran_unpatched && !count++)
			first = module->name;
	if (!count)
		return;
	AUTO_FREE char *others = must_format(" and %s", label_things(count - 1, "other module").text);
	VEC_PUSH(caveats, must_format("to keep the budget, %s%s ran without probes for a while, so calls there are not "
				      "all counted; record without --budget for exact counts",
				      first, count > 1 ? others : ""));
}

static void add_omissions(const struct reading *reading, const struct walk_summary *summary, string_vec *caveats)
{
	const struct trace *trace = reading->trace;
	add_demotions(trace, caveats);
	add_unpatched_modules(trace, caveats);
	if (trace->start.min_duration_ns)
		add_short_calls(reading, summary, caveats);
	FEATURES_WITH(i, commands, describe_condition) {
		const char *condition = FEATURES[i]->commands->describe_condition(trace);
		if (condition)
			VEC_PUSH(caveats, must_strdup(condition));
	}
	if (summary->cut_calls)
		VEC_PUSH(caveats,
			 must_format(
				 "the snapshot cuts %s that began before it, and times cover only the part within it; "
				 "'weft report' and 'weft replay' give the whole duration, and a larger --flight keeps "
				 "more",
				 label_things(summary->cut_calls, "call").text));
	if (reading->filter.to_ns < trace->from_ns)
		VEC_PUSH(caveats, must_format("--to is before the start of the snapshot, at %s",
					      label_duration(trace->from_ns).text));
}

string_vec reading_caveats(const struct reading *reading, const struct walk_summary *summary)
{
	string_vec caveats = {0};
	if (reading->filter.from_ns > summary->duration_ns)
		VEC_PUSH(&caveats, must_format("--from is past the end of the trace, which lasts %s",
					       label_duration(summary->duration_ns).text));
	add_omissions(reading, summary, &caveats);
	AUTO_FREE char *shortfall = reading_shortfall(reading->trace, summary);
	if (shortfall)
		VEC_PUSH(&caveats, must_format("%s is incomplete: %s", reading->trace->path, shortfall));
	return caveats;
}

static void say_caveats(const struct reading *reading, const struct walk_summary *summary)
{
	AUTO(strings_deinit) string_vec caveats = reading_caveats(reading, summary);
	VEC_EACH(caveat, &caveats)
		say("%s", *caveat);
}

// With two traces, each message names its own.
static void say_absences(const struct reading *reading, const struct reading *other, const pattern_vec *patterns,
			 const char *option)
{
	const struct reading *sides[] = {reading, other};
	VEC_EACH(pattern, patterns) {
		for (size_t i = 0; i < ARRAY_SIZE(sides) && sides[i]; i++) {
			struct trace *trace = sides[i]->trace;
			AUTO_FREE char *text = absence_explain(trace, pattern, option, reading->flags & READ_SAMPLES);
			if (!text)
				text = absence_of_skipped(trace, pattern, option);
			if (text && other)
				say("in %s, %s", trace->path, text);
			else if (text)
				say("%s", text);
		}
	}
}

void reading_end(struct reading *reading, const struct walk_summary *summary)
{
	reading_end_both(reading, summary, NULL, &(struct walk_summary){.complete = true});
}

void reading_end_both(struct reading *reading, const struct walk_summary *summary, const struct reading *other,
		      const struct walk_summary *other_summary)
{
	if (reading->format == OUTPUT_JSON) {
		json_bool(&reading->json, "complete", summary->complete && other_summary->complete);
		json_number(&reading->json, "lost_events", summary->lost_events + other_summary->lost_events);
		json_close(&reading->json, '}');
	}
	say_absences(reading, other, &reading->filter.only, "-F");
	say_misses(&reading->filter.never, "-N", "function that ran");
	// A command that shows no calls goes by unwound stacks, in which any function will do.
	if (reading->flags & READ_NO_FUNCTIONS)
		say_misses(&reading->filter.under, "--under", "function that ran");
	else
		say_absences(reading, other, &reading->filter.under, "--under");
	say_misses(&reading->filter.threads, "--thread", "thread");
	say_misses(&reading->filter.tasks, task_terms()->option, task_terms()->noun);
	say_misses(&reading->filter.labels, task_terms()->label_option, task_terms()->noun);
	say_caveats(reading, summary);
	if (other)
		say_caveats(other, other_summary);
}

uint64_t reading_row_limit(const struct reading *reading)
{
	enum {
		TERMINAL_ROWS = 30
	};
	bool for_terminal = reading->format == OUTPUT_TEXT && reading->limit == UINT64_MAX && isatty(STDOUT_FILENO);
	return for_terminal ? TERMINAL_ROWS : reading->limit;
}

uint64_t reading_rows(const struct reading *reading, uint64_t count, uint64_t usual)
{
	return MIN(count, reading->format == OUTPUT_TEXT && reading->limit == UINT64_MAX ? usual : reading->limit);
}

void reading_print_cut(uint64_t shown, uint64_t count, const char *order)
{
	if (shown < count)
		printf("%s of %s rows, by %s; --limit N shows more.\n", label_count(shown).text,
		       label_count(count).text, order);
}

void reading_print_accuracy(const struct reading *reading)
{
	const struct trace_start *start = &reading->trace->start;
	double cost_ns = (double)start->probe_cost_ps / 500;
	double error_ns = (double)start->probe_error_ps / 500;
	if (start->features & RECORDED_COUNTS)
		puts("These calls were counted, and not timed.");
	else if (reading->filter.raw)
		printf("These times are as they elapsed, with the probes' cost of about %.0f ns a call in them.\n",
		       cost_ns);
	else
		printf("The probes' cost, %.0f ns a call, is taken out. A time may be off by %.0f ns for each call "
		       "within it%s.\n",
		       cost_ns, error_ns,
		       start->precise || start->clock != CLOCK_KIND_TSC ? "" : "; 'record --precise' narrows that");
}

uint64_t reading_notable_elapsed_ns(struct reading *reading, uint64_t elapsed_ns, uint64_t corrected_ns)
{
	static const uint64_t LEAST_NOTABLE_NS = 100 * NS_PER_US;
	uint64_t cost_ns = elapsed_ns - MIN(corrected_ns, elapsed_ns);
	if (cost_ns < MAX(elapsed_ns / 10, LEAST_NOTABLE_NS))
		return CELL_NULL;
	reading->shows_elapsed = true;
	return elapsed_ns;
}

void reading_print_elapsed_legend(const struct reading *reading)
{
	if (reading->shows_elapsed)
		puts("Elapsed is how long it took, exactly. The other times estimate how long it would take untraced.");
}

char *reading_short_name(const struct reading *reading, uint32_t function)
{
	AUTO_FREE char *name = stack_short_name(reading->trace, function);
	if (!reading->hints || reading->hints[function] == NO_INDEX)
		return must_strdup(name);
	AUTO_FREE char *caller = demangle_shorten(trace_function_name(reading->trace, reading->hints[function]));
	return must_format("%s (under %s)", name, caller);
}

void reading_say_none(const struct reading *reading, const char *what, bool any_before_filters)
{
	if (reading->format == OUTPUT_TEXT)
		printf("No %s%s.\n", what, any_before_filters ? " match" : " in this trace");
}
