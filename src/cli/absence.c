#include "cli/absence.h"

#include "base/demangle.h"
#include "base/units.h"
#include "cli/hooks.h"
#include "model/calls.h"

enum {
	MODULES_NAMED = 3
};

// Its first function stands for all that a pattern matches.
static char *describe_matches(const char *option, const struct pattern *pattern, const char *first, size_t count)
{
	if (count == 1 && !strcmp(first, pattern->text))
		return must_format("%s '%s'", option, pattern->text);
	if (count == 1)
		return must_format("%s '%s' matches %s, which", option, pattern->text, first);
	return must_format("%s '%s' matches %s and %s, each of which", option, pattern->text, first,
			   label_things(count - 1, "other function").text);
}

char *absence_of_skipped(const struct trace *trace, const struct pattern *pattern, const char *option)
{
	AUTO(patterns_deinit) pattern_vec patterns = {0};
	patterns_add(&patterns, pattern->text);
	patterns.items->exact = pattern->exact;
	const struct trace_skipped *first = NULL;
	size_t count = 0;
	VEC_EACH(skipped, &trace->skipped) {
		AUTO_FREE char *name = demangle_name(skipped->symbol);
		bool is_named = patterns_name(&patterns, skipped->symbol, name);
		if (!is_named && !patterns_visit(&patterns, PASS_MATCH, skipped->symbol, name))
			continue;
		if (!count++)
			first = skipped;
	}
	if (!first)
		return NULL;
	AUTO_FREE char *name = demangle_name(first->symbol);
	AUTO_FREE char *subject = describe_matches(option, pattern, name, count);
	return must_format("%s could not be traced, so its calls are unknown: %s", subject,
			   count == 1 ? first->reason : "'weft info' says why");
}

// A trace has no record of a function that nothing refers to, so only its module can tell.
static char *describe_coverage(const struct trace *trace)
{
	AUTO_FREE char *names = must_strdup("");
	uint64_t functions = 0;
	size_t modules = 0;
	VEC_EACH(module, &trace->modules) {
		functions += module->traced;
		if (!module->traced || ++modules > MODULES_NAMED)
			continue;
		AUTO_FREE char *before = names;
		names = must_format("%s%s%s", before, modules > 1 ? ", " : "", module->name);
	}
	if (!functions)
		return must_strdup("no function was traced");
	return must_format("it was never called, or is not among the %s traced in %s%s",
			   label_things(functions, "function").text, names,
			   modules > MODULES_NAMED ? " and others that 'weft info' lists" : "");
}

// Most functions are in a trace because they were called. These may be there for another reason.
static bool *find_doubtful(const struct trace *trace)
{
	bool *doubtful = NEW_ARRAY(bool, trace->functions.count);
	for (size_t i = 0; i < trace->functions.count; i++)
		doubtful[i] = trace->functions.items[i].untraced || trace->snapshot_cause;
	VEC_EACH(frame, &trace->frames)
		if (frame->function != NO_INDEX)
			doubtful[frame->function] = true;
	VEC_EACH(task, &trace->tasks) {
		if (task->function != NO_INDEX)
			doubtful[task->function] = true;
		if (task->creator != NO_INDEX)
			doubtful[task->creator] = true;
	}
	return doubtful;
}

static uint32_t stop_at_call(struct call_visitor *visitor, const struct call *call)
{
	(void)call;
	visitor->done = true;
	return 0;
}

static void stop_at_totals(struct call_visitor *visitor, uint32_t thread, const struct event *event)
{
	(void)thread, (void)event;
	visitor->done = true;
}

static void stop_at_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	visitor->done |= sample->function != NO_INDEX;
}

static bool was_seen(struct trace *trace, const struct pattern *pattern, bool samples_will_do)
{
	AUTO(filter_deinit) struct filter filter = FILTER_EVERYTHING;
	patterns_add(&filter.only, pattern->text);
	struct call_visitor visitor = {
		.enter = stop_at_call, .totals = stop_at_totals, .sample = samples_will_do ? stop_at_sample : NULL};
	calls_walk(trace, &filter, &visitor);
	return visitor.done;
}

static bool has_conditions(const struct trace *trace)
{
	FEATURES_WITH(i, commands, describe_condition) {
		if (FEATURES[i]->commands->describe_condition(trace))
			return true;
	}
	return trace->start.features & RECORDED_UNDER;
}

static const char *describe_reason(const struct trace *trace, size_t untraced, size_t count)
{
	if ((trace->start.features & RECORDED_BUDGET) && trace_has_samples(trace))
		return "has no timed call; record again with --keep to time it";
	if (untraced == count)
		return "was not traced, so its calls are unknown; record again with -F to trace it";
	if (untraced || !trace->flags_untraced)
		return "was not traced, or was not called while weft recorded it";
	if (trace->snapshot_cause)
		return "was traced, and has no call in this snapshot";
	if (has_conditions(trace))
		return "was traced, but none of its calls passed the recording's conditions";
	return "was traced, but no call of it began while weft recorded it";
}

static char *explain_matches(struct trace *trace, const struct pattern *pattern, const char *option,
			     bool samples_will_do)
{
	AUTO(patterns_deinit) pattern_vec patterns = {0};
	patterns_add(&patterns, pattern->text);
	AUTO_FREE bool *matches = filter_match_functions(&patterns, trace);
	AUTO_FREE bool *doubtful = find_doubtful(trace);
	uint32_t first = NO_INDEX;
	size_t count = 0;
	size_t untraced = 0;
	for (uint32_t i = 0; i < trace->functions.count; i++) {
		if (!matches[i])
			continue;
		if (!doubtful[i])
			return NULL;
		if (!count++)
			first = i;
		untraced += trace->functions.items[i].untraced;
	}
	if (!count || was_seen(trace, pattern, samples_will_do))
		return NULL;
	char *skipped = absence_of_skipped(trace, pattern, option);
	if (skipped)
		return skipped;
	AUTO_FREE char *subject = describe_matches(option, pattern, trace_function_name(trace, first), count);
	if (trace_is_interpreted(trace, first))
		return must_format("%s is interpreted, so only samples and waits can show it", subject);
	return must_format("%s %s", subject, describe_reason(trace, untraced, count));
}

char *absence_explain(struct trace *trace, const struct pattern *pattern, const char *option, bool samples_will_do)
{
	if (pattern->matched)
		return explain_matches(trace, pattern, option, samples_will_do);
	char *skipped = absence_of_skipped(trace, pattern, option);
	if (skipped)
		return skipped;
	AUTO_FREE char *miss = pattern_describe_miss(pattern, option, "function that ran");
	AUTO_FREE char *coverage = describe_coverage(trace);
	return must_format("%s; %s", miss, coverage);
}
