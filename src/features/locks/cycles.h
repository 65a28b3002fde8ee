// Cycles in the order in which locks are taken.
#pragma once

#include "base/vec.h"

// A thread took one lock while it held another. In a deadlock it is still waiting to.
struct order_edge {
	uint32_t held, taken, stack, thread;
	uint64_t count;
	bool exclusive; // at least once, one of the two was not shared
};

typedef VEC(struct order_edge) edge_vec;

struct order_cycle {
	edge_vec edges;
};

typedef VEC(struct order_cycle) cycle_vec;

// Appends cycles, shortest first from each edge, until every edge that lies on some cycle is in one. It stops
// at a thousand, and leaves out cycles of readers alone.
void cycles_find(const edge_vec *edges, size_t lock_count, cycle_vec *cycles);
void cycles_deinit(cycle_vec *cycles);

static inline uint64_t edge_key(uint32_t held, uint32_t taken)
{
	return (uint64_t)held << 32 | taken;
}
