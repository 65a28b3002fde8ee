// Which calls a reader shows. Calls that are left out count as their caller's own time, as if never traced.
#pragma once

#include "base/pattern.h"
#include "trace/reader.h"

struct filter {
	pattern_vec only, never, under; // functions
	pattern_vec threads;            // ids, or names
	pattern_vec tasks;              // a runtime's, by id or start function
	pattern_vec labels;             // KEY=VALUE
	uint64_t from_ns, to_ns;
	bool raw; // leave the probes' cost in
};

#define FILTER_EVERYTHING ((struct filter){.to_ns = UINT64_MAX})

void filter_deinit(struct filter *filter);
// Returns a flag for each of the trace's functions, which the caller frees. Patterns note their near misses.
bool *filter_match_functions(pattern_vec *patterns, struct trace *trace);
bool *filter_match_threads(pattern_vec *patterns, const struct trace *trace);
// Likewise, for the functions that tasks start with.
bool *filter_match_starts(struct filter *filter, struct trace *trace);
// `starts` is from there. A task must match one of the patterns, and have all of the labels.
bool filter_match_task(struct filter *filter, const bool *starts, uint64_t id, uint32_t function, struct cursor labels);

static inline bool filter_picks_tasks(const struct filter *filter)
{
	return filter->tasks.count || filter->labels.count;
}

// Whether it tells one call of a function from another.
static inline bool filter_splits_functions(const struct filter *filter)
{
	bool has_window = filter->from_ns || filter->to_ns != UINT64_MAX;
	return filter->under.count || filter->threads.count || filter_picks_tasks(filter) || has_window;
}

static inline bool filter_hides_calls(const struct filter *filter)
{
	return filter->only.count || filter->never.count || filter_splits_functions(filter);
}
