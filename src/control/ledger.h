// What the budget knows of each function that has run. Only the drain's thread uses it.
#pragma once

#include "capture/epochs.h"
#include "control/estimate.h"

struct function_account {
	uint8_t demoted;     // enum demotion: what has been decided for it
	uint8_t promotions;  // each makes the next wait longer
	uint64_t changed_ns; // when that was decided, on the trace's timeline

	// Since the last decision to demote
	uint64_t timed_calls, counted_calls, total_ns;
	uint64_t outer_calls; // of the timed ones, if the budget spares those
	// Since it was last changed, and since the last look for functions to promote
	uint64_t calls_in_mode, recent_calls;

	// Of the whole recording
	uint64_t patched_calls; // outside bursts
	uint64_t all_timed_calls, all_self_ns;
	uint64_t unpatched_ns, unpatched_since_ns; // of the program's CPU time
	struct rate_evidence evidence;

	uint64_t burst_calls; // in the one under way
	uint32_t last_burst;  // the number of the last that it was in
};

struct ledger {
	struct sink *sink;
	VEC(struct function_account) accounts; // as the trace numbers the functions
	uint64_t cpu_ns;                       // that the program has used
	probe_change_vec wishes;               // decided, and not yet handed on
};

void ledger_deinit(struct ledger *ledger);
struct function_account *ledger_account(struct ledger *ledger, uint32_t function);
uint32_t ledger_id(const struct ledger *ledger, uint32_t function);
bool ledger_may_demote(const struct ledger *ledger, uint32_t function);
// Whether it could be worth timing, and has been as it is for long enough.
bool ledger_may_promote(const struct ledger *ledger, uint32_t function);
void ledger_decide(struct ledger *ledger, uint32_t function, enum demotion to);
// Takes in a demotion that needs no carrying out.
void ledger_inherit(struct ledger *ledger, struct probe_change change);

struct candidate {
	double order; // the least comes first
	double cost_ns;
	uint32_t function;
};

typedef VEC(struct candidate) candidate_vec;

void candidates_sort(candidate_vec *candidates);
