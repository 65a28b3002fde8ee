// Keeps each function's slowest calls, by their durations without the probes' cost.
#pragma once

#include "index/call_list.h"

#define SLOWEST_KEPT 16

struct slowest {
	uint64_t *least_ns;             // for each function, what a call must take to be wanted
	uint64_t (*best)[SLOWEST_KEPT]; // for each, the durations so far, plus one
	struct call_list list;          // those calls, and some that have been overtaken
	size_t next_trim;
};

// It wants no call that `other` would not, unless that is NULL.
void slowest_init(struct slowest *slowest, size_t function_count, const struct slowest *other);
void slowest_deinit(struct slowest *slowest);
// For a call that is wanted.
void slowest_add(struct slowest *slowest, const struct call *call);
void slowest_add_all(struct slowest *slowest, const struct slowest *more);
// Leaves the list in order of function, with each one's slowest first.
void slowest_finish(struct slowest *slowest);

ALWAYS_INLINE bool slowest_wants(const struct slowest *slowest, const struct call *call)
{
	return call->duration_ns >= slowest->least_ns[call->function];
}
