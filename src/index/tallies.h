// Functions' totals in an index: a few figures for each stretch, and the whole trace's profile.
#pragma once

#include "analysis/profile.h"

// Of a function's calls that ended in one stretch, and its samples there.
struct function_tally {
	uint32_t function;
	uint64_t calls, total_ns, self_ns, cpu_ns;
	uint64_t min_ns, max_ns, max_elapsed_ns;
	uint64_t slowest_end_ns;
	int64_t slowest_id;
};

// The profile has a row for each function.
void tallies_encode(const struct profile *profile, byte_vec *out);
// `tally` starts zeroed, and keeps the last one. Returns false at the end. They come in order of function.
bool tallies_next(struct cursor *in, struct function_tally *tally);

// For one that is finished.
void profile_encode(const struct profile *profile, byte_vec *out);
void profile_decode(struct profile *profile, const struct trace *trace, struct cursor in);
