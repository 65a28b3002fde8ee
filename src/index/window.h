// The calls of a stretch of time, as bars.
#pragma once

#include "index/index.h"

struct window {
	uint64_t from_ns, to_ns;
	uint64_t grain_ns;
	size_t most_bars;
	// Where the tiles are too coarse, stretches are read again, unless more than so many would have to be.
	size_t most_replays;
	uint32_t first_depth;
};

// Adds the bars that touch the window, in no order and no coarser than they need be. Their strands are stacks.
void window_add_calls(const struct trace_index *index, const struct window *window, struct bars *bars);
