// How functions' calls went over time.
#pragma once

#include "index/index.h"

// One function's calls that ended in one period.
struct trend_cell {
	uint64_t calls, min_ns, max_ns;
	uint64_t slowest_end_ns;
	int64_t slowest_id;
};

struct trend {
	address_vec edges_ns;     // of the periods, and so one more than there are
	struct trend_cell *cells; // by function, and then by period
};

struct trend_wish {
	const uint32_t *functions;
	size_t function_count;
	uint64_t from_ns, to_ns;
	size_t periods;
	// A range with more stretches gets periods that are made of whole ones.
	size_t most_replays;
};

void trend_init(struct trend *trend, const struct trace_index *index, const struct trend_wish *wish);
void trend_deinit(struct trend *trend);
