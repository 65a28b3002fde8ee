// What separates slow calls from usual ones: the states and stacks in which their paths spent longer.
#pragma once

#include "features/why/activity.h"

struct cause {
	enum state state;
	uint32_t stack;
	uint64_t ns, excess_ns;
	size_t piece; // the one that has most of it, which says who it was and what led there
};

typedef VEC(struct cause) cause_vec;

// A zeroed one is ready, but for the first three fields.
struct comparison {
	const struct history *history;
	const struct paths *paths;
	const struct activity *activity;
	VEC(struct comparison_node) nodes;
	struct map node_by_key;
};

// Each path's times count for `weight` of what they are, so that several make a mean.
void comparison_add_slow(struct comparison *comparison, struct piece_range path, double weight);
void comparison_add_usual(struct comparison *comparison, struct piece_range path, double weight);
// Returns the causes, largest excess first, and frees the comparison.
cause_vec comparison_finish(struct comparison *comparison);
