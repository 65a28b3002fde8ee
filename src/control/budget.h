// Keeps the probes' cost within a share of the program's own time.
//
// It demotes the functions that cost most for what they tell, orders bursts to learn about those, and promotes the ones
// that have cooled. It only decides: reconcile.h carries that out.
#pragma once

#include "capture/drain.h"
#include "control/bursts.h"
#include "control/memory.h"

enum burst_state {
	BURST_NONE,
	BURST_ORDERED,
	BURST_RUNNING,
	BURST_OVER,
	BURST_BEING_READ,
};

// Nanoseconds that may still be spent.
struct allowance {
	double share, credit_ns;
};

// What the drain's thread and the servers tell each other.
struct budget_exchange {
	pthread_mutex_t lock;       // taken after any other
	probe_change_vec wishes;    // that the catalog has yet to hear of
	probe_change_vec inherited; // from an earlier recording, and not yet in the ledger
	uint64_t paused_ns;         // for the wishes, and not yet charged
	uint32_t taken_generation, charged_generation;
	enum burst_state burst_state;
	pid_t burst_pid;
	struct burst_order order;
	struct burst_outcome outcome;
};

struct budget {
	// The first part is the drain's thread's.
	struct reviewer reviewer;
	struct sample_listener listener;
	struct ledger ledger;
	struct bursts bursts;
	bool may_count;
	struct allowance probes, trials; // the second is for bursts and promotions
	struct allowance outer;          // for outermost calls, if they are spared
	uint64_t outer_calls;            // since the last review
	double outer_cost_ns;            // since the last decision to demote
	uint64_t seen_events, seen_stalled_ns, counted_calls, excused_events;
	double own_ns, cost_ns;   // since the last decision to demote
	double kept_excess_ns;    // by how much those that may not be demoted have overspent the whole budget
	uint64_t sampled_in_weft; // since the counters were read
	uint64_t reviewed_ns, next_burst_ns, promoted_ns, ordered_ns;
	uint64_t random;

	struct budget_memory memory; // it never changes
	struct budget_exchange exchange;
	// The number of decisions so far, and the last that demoted. They may be read without the lock.
	_Atomic uint32_t generation, demoting_generation;
};

void budget_init(struct budget *budget, struct sink *sink, struct budget_memory terms);
void budget_deinit(struct budget *budget);

// Any thread may call the rest.
// These functions start out demoted. The drain knows their modules.
void budget_inherit(struct budget *budget, const probe_change_vec *changes);
// Moves out what has been decided since the last time, and returns the generation that it belongs to.
uint32_t budget_take_wishes(struct budget *budget, probe_change_vec *wishes);
// That has been carried out in a process, which was paused for so long.
void budget_charge(struct budget *budget, uint64_t pause_ns);
// Returns whether that process is to run a burst. The caller then frees the ids, and reports the outcome.
bool budget_take_burst(struct budget *budget, pid_t pid, struct burst_order *order);
void budget_end_burst(struct budget *budget, struct burst_outcome outcome);
