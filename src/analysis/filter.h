// Which calls a reader shows. Calls that are left out count as their caller's own time, as if never traced.
#pragma once

#include "base/pattern.h"
#include "trace/reader.h"

struct filter {
	pattern_vec only, never, under; // functions
	pattern_vec threads;            // ids, or names
	uint64_t from_ns, to_ns;
	bool raw; // leave the probes' cost in
};

#define FILTER_EVERYTHING ((struct filter){.to_ns = UINT64_MAX})

void filter_deinit(struct filter *filter);
// Returns a flag for each of the trace's functions, which the caller frees. Patterns note their near misses.
bool *filter_match_functions(pattern_vec *patterns, struct trace *trace);
bool *filter_match_threads(pattern_vec *patterns, const struct trace *trace);
