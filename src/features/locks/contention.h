// Who waited for which lock, who held it, and in what order locks were taken.
#pragma once

#include "base/histogram.h"
#include "base/map.h"
#include "features/locks/cycles.h"
#include "features/locks/records.h"
#include "model/wait.h"

enum lock_role {
	ROLE_WAITER,
	ROLE_HOLDER, // while another waited
	ROLE_WAKER,
	ROLE_COUNT
};

// One wait, or one hold while another waited.
struct lock_turn {
	uint32_t thread;
	uint64_t task_id; // a runtime's, or 0
	uint64_t start_ns, ns;
};

// Stacks are a trace's frames, plus one; or 0.
struct stack_tally {
	uint32_t lock, role, stack;
	uint64_t count, ns;
	struct lock_turn longest;
};

struct spread {
	uint64_t count, total_ns, max_ns;
	struct histogram histogram;
};

struct lock_totals {
	uint32_t lock;
	uint64_t acquisitions, contended, failed, futex_waits, slept;
	uint64_t unchecked; // futex waits of which it is not known whether they slept
	struct spread wait, hold;
	size_t first_tally, tally_count; // by role, and then worst first
	// While the walk lasts:
	uint32_t waiting, last_taker;
	uint64_t wanted_since_ns;
};

struct locks {
	struct call_visitor visitor;
	const struct trace *trace;
	VEC(struct lock_totals) totals; // of those that were used, worst first
	VEC(struct stack_tally) tallies;
	edge_vec edges;
	cycle_vec order_cycles, deadlocks;
	struct map tally_by_key, edge_by_key, task_wait_by_key;
	struct locker *lockers;           // one for each thread
	VEC(struct lock_wait) task_waits; // of a runtime's tasks
	bool picks_tasks;
	struct wait_listener *listener; // or NULL
	struct walk_summary summary;
};

extern const struct wait_source lock_wait_source;

// Returns the visitor that fills them in. `filter` is that of its walk.
struct call_visitor *locks_init(struct locks *locks, const struct trace *trace, const struct filter *filter);
void locks_deinit(struct locks *locks);
// Whether the trace has each time that such a lock was taken and released.
bool locks_see_taking(const struct trace *trace, enum lock_kind kind);
// Within 1/64 of the true value. There must be something in the spread.
uint64_t spread_percentile_ns(const struct spread *spread, unsigned percent);
