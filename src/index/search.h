// Finds calls through an index, and the stretches that may have some. Each function that finds calls adds them to a
// list.
#pragma once

#include "index/index.h"

// What is wanted of a call. Start from ANY_CALL.
struct call_test {
	const bool *functions;   // a flag for each; NULL for all
	int64_t tid;             // or -1
	uint64_t from_ns, to_ns; // of its start
	int64_t least_id, most_id;
	int64_t parent_id; // or 0
	uint64_t least_duration_ns, most_duration_ns, least_elapsed_ns;
};

#define ANY_CALL                                                                                                       \
	((struct call_test){.tid = -1,                                                                                 \
			    .to_ns = UINT64_MAX,                                                                       \
			    .least_id = INT64_MIN,                                                                     \
			    .most_id = INT64_MAX,                                                                      \
			    .most_duration_ns = UINT64_MAX})

// Which of the slowest calls are wanted.
struct ranking {
	const bool *functions; // a flag for each; NULL for all
	size_t count;
	bool by_elapsed;
	const struct kept_call *after; // NULL to begin with the slowest
};

// Returns the stretches that must be replayed. The calls that it finds are those that end in the others.
index_vec search_plan(const struct trace_index *index, const struct call_test *test, struct call_list *found);
// The call itself, and not a child's copy, if the trace has it.
void search_id(const struct trace_index *index, int64_t id, struct call_list *found);
// The first that passes and begins after `other`, or the last that begins before it.
void search_next(const struct trace_index *index, struct call_test test, const struct kept_call *other, bool backwards,
		 struct call_list *found);
// In order. A ranking goes on from the last call of another only if that had more than SLOWEST_KEPT, or was by elapsed
// time, since the index keeps any among equals.
void search_slowest(const struct trace_index *index, const struct ranking *ranking, struct call_list *found);
// Up to SLOWEST_KEPT of each one's, which takes no replay.
void search_slowest_of_each(const struct trace_index *index, const bool *functions, struct call_list *found);
