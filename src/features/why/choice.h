// Finds the calls to explain, and usual calls of the same functions to compare them with.
#pragma once

#include "base/histogram.h"
#include "model/calls.h"

// Times are the clock's, with weft's cost in them, since only those line up across threads.
struct found_call {
	int64_t id;
	uint64_t start_ns, duration_ns;
	uint64_t corrected_ns; // without that cost
	uint64_t task_id;      // a runtime's, or 0
	uint32_t function, thread;
	uint8_t outcome;
	uint32_t stall;     // the one of the question's that it stands for
	bool is_part;       // its times are that stall's, and the call is much longer
	bool began_earlier; // than weft attached, which is when `start_ns` is
};

typedef VEC(struct found_call) found_call_vec;

static inline bool found_calls_overlap(const struct found_call *a, const struct found_call *b)
{
	return a->start_ns < b->start_ns + b->duration_ns && b->start_ns < a->start_ns + a->duration_ns;
}

struct found_call found_call_of(const struct trace *trace, const struct call *call);

struct function_choice {
	uint64_t count;     // of calls that ended
	uint64_t bar_ns;    // a call must be slower to be among the slowest
	uint64_t skip_mask; // a call is an example if its number has none of these bits
	struct histogram durations;
	found_call_vec slowest;
	found_call_vec examples; // runs of calls, spread evenly over all
};

struct choice {
	struct call_visitor visitor;
	struct trace *trace;
	struct function_choice *functions;
	const bool *wanted;      // for each function; NULL for all
	uint64_t from_ns, to_ns; // a call must lie within these
	size_t most;             // of each function's slowest calls that are kept
	bool takes_unfinished;
	bool wants_id, has_found_id;
	int64_t wanted_id;
	struct found_call by_id;
	uint64_t running_task_id; // during a run of plain calls, which do not say
};

// The fields from `wanted` to `wanted_id` may be set until the walk. Returns the visitor that fills in the rest.
struct call_visitor *choice_init(struct choice *choice, struct trace *trace);
void choice_deinit(struct choice *choice);
// Where short calls are known only as totals, has the durations cover those too.
void choice_add_short_calls(struct choice *choice, struct filter *filter);

// UINT64_MAX for a function with fewer than two calls.
uint64_t choice_usual_ns(const struct choice *choice, uint32_t function);
// Calls of about the usual duration, those nearest to that time first.
found_call_vec choice_usual_calls(const struct choice *choice, uint32_t function, uint64_t near_ns);

// These return the worst first.
found_call_vec choice_slowest(const struct choice *choice, size_t most);
// Those that are furthest beyond what their functions usually take.
found_call_vec choice_standouts(const struct choice *choice, size_t most);
// Those above their functions' p99. `*count` gets how many there are in all.
found_call_vec choice_tail(const struct choice *choice, uint64_t *count);
