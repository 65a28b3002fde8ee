// Who waited for which lock, who held it, and in what order locks were taken.
#pragma once

#include "base/histogram.h"
#include "base/map.h"
#include "model/calls.h"

enum lock_role {
	ROLE_WAITER,
	ROLE_HOLDER, // while another waited
	ROLE_WAKER,
	ROLE_COUNT
};

// Stacks are a trace's frames, plus one; or 0.
struct stack_tally {
	uint32_t lock, role, stack;
	uint64_t count, ns;
};

struct spread {
	uint64_t count, total_ns, max_ns;
	struct histogram histogram;
};

struct lock_totals {
	uint32_t lock;
	uint64_t acquisitions, contended, failed, futex_waits, slept;
	struct spread wait, hold;
	size_t first_tally, tally_count; // by role, and then worst first
	// While the walk lasts:
	uint32_t waiting, last_taker;
	uint64_t wanted_since_ns;
};

// A thread took one lock while it held another. In a deadlock it is still waiting to.
struct order_edge {
	uint32_t held, taken, stack, thread;
	uint64_t count;
	bool exclusive; // at least once, one of the two was not shared
};

struct order_cycle {
	VEC(struct order_edge) edges;
};

typedef VEC(struct order_edge) edge_vec;
typedef VEC(struct order_cycle) cycle_vec;

// One wait for a lock, however many futex calls it takes.
struct lock_wait {
	uint32_t lock; // plus one
	uint32_t stack;
	uint64_t start_ns, end_ns;
	uint64_t task_id;
	uint32_t thread, tag;
	bool asleep, chosen, counts, is_under, on_channel, slept;
};

struct wait_listener {
	// Hears of each wait that counts, as it ends. Returns false to end the walk.
	bool (*hear)(struct wait_listener *listener, const struct lock_wait *wait);
	// Optional. Returns the tag of a wait that begins.
	uint32_t (*tag)(struct wait_listener *listener, const struct event_context *now);
};

struct locks {
	struct call_visitor visitor;
	const struct trace *trace;
	VEC(struct lock_totals) totals; // of those that were used, worst first
	VEC(struct stack_tally) tallies;
	edge_vec edges;
	cycle_vec order_cycles, deadlocks;
	struct map tally_by_key, edge_by_key, go_wait_by_key;
	struct locker *lockers; // one for each thread
	VEC(struct lock_wait) go_waits;
	bool picks_goroutines;
	struct wait_listener *listener;
	struct walk_summary summary;
};

// `listener` may be NULL.
void locks_init(struct locks *locks, struct trace *trace, struct filter *filter, struct wait_listener *listener);
void locks_deinit(struct locks *locks);
const char *lock_kind_name(enum lock_kind kind);
// Within 1/64 of the true value. There must be something in the spread.
uint64_t spread_percentile_ns(const struct spread *spread, unsigned percent);

// Appends cycles, shortest first from each edge, until every edge that lies on some cycle is in one. It stops
// at a thousand, and leaves out cycles of readers alone.
void cycles_find(const edge_vec *edges, size_t lock_count, cycle_vec *cycles);
void cycles_deinit(cycle_vec *cycles);

static inline uint64_t edge_key(uint32_t held, uint32_t taken)
{
	return (uint64_t)held << 32 | taken;
}
