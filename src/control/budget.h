// Decides which functions to demote, so that the probes cost no more than a share of the program's own time.
#pragma once

#include "capture/drain.h"

// Since the last decision.
struct function_cost {
	uint64_t timed_calls, counted_calls, total_ns;
	uint8_t demoted; // enum demotion
};

struct budget {
	// The first part is the drain's thread's.
	struct reviewer reviewer;
	struct sink *sink;
	double share;
	bool may_count;
	VEC(struct function_cost) functions; // as the trace numbers them
	uint64_t seen_events, seen_stalled_ns, counted_calls;
	double credit_ns;
	double own_ns, cost_ns; // since the last decision

	pthread_mutex_t lock;    // for the rest; taken after any other
	probe_change_vec wishes; // that the catalog has yet to hear of
	uint64_t paused_ns;      // for demotions, and not yet charged
	// Bumped with each decision. It may be read without the lock.
	_Atomic uint32_t generation;
};

void budget_init(struct budget *budget, struct sink *sink, double percent, bool may_count);
void budget_deinit(struct budget *budget);

// Any thread may call these two.
// Moves out what has been decided since the last time, and returns the generation that it belongs to.
uint32_t budget_take_wishes(struct budget *budget, probe_change_vec *wishes);
// A demotion has been carried out, which paused the program for so long.
void budget_charge(struct budget *budget, uint64_t pause_ns);
