// The time of each stack and function between two moments, as `weft tree` and `weft report` give it for that window.
#pragma once

#include "index/index.h"

struct range {
	struct sums sums;
	struct function_tally *functions; // one for each, with its calls, total, self and CPU time
};

void range_init(struct range *range, const struct trace_index *index, uint64_t from_ns, uint64_t to_ns);
void range_deinit(struct range *range);
