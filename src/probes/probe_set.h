// What the probes of one module do in one process.
//
// A plan gives each function one layout, which serves for timing, counting and doing nothing. So a process's probes can
// change without any change to the plan: control says which mode it wants of each function, and this works out the
// rest.
#pragma once

#include "probes/plan.h"

// A zeroed one means that all are as planned.
struct probe_set {
	uint8_t *modes;         // an enum probe_mode for each function
	struct bitmap coverage; // the functions whose exits will be seen after a tail call to them
	struct map blind_links; // by function: bits for the tail calls that no longer lead to an exit that is seen
};

void probe_set_deinit(struct probe_set *set);
struct probe_set probe_set_copy(const struct probe_set *set, const struct plan *plan);

static inline enum probe_mode probe_set_mode(const struct probe_set *set, uint32_t function)
{
	return set->modes ? set->modes[function] : PROBE_TIMES;
}

// Whether the function's stubs and patches are the same in both.
bool probe_sets_agree(const struct probe_set *a, const struct probe_set *b, uint32_t function);
// Returns false if the function's links are as planned. Otherwise it makes a copy that is as the set has them.
bool probe_set_links(const struct probe_set *set, const struct plan *plan, uint32_t function, link_vec *links);

// One module of a process.
struct probe_wish {
	struct plan *plan;
	const struct bitmap *planned_coverage; // from plan_coverage(), when it was loaded
	const uint8_t *modes; // the wanted enum probe_mode of each function; or NULL for all to be timed
};

// Fills in a set for each module. They are worked out together, since tail calls cross between them.
void probe_sets_derive(const struct probe_wish *wishes, size_t count, struct probe_set *sets);
