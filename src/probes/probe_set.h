// What the probes of one module do in one process.
//
// A plan gives each function one layout, which serves for timing, counting and doing nothing. So a process's probes can
// change without any change to the plan: control says which mode it wants of each function, and this works out the
// rest.
#pragma once

#include "probes/link_graph.h"

// A function's state is its enum probe_mode, then these.
enum {
	STATE_MODE_MASK = 3,
	STATE_SILENT_EXITS = 4, // it is not timed, but still ends the tail calls that lead to it
	STATE_FIRST_LINK = 3,   // from this bit on: the tail calls that no longer lead to an exit that is seen
};

// A zeroed one means that all are as planned.
struct probe_set {
	uint32_t *states;       // for each function
	struct bitmap coverage; // the functions whose exits will be seen after a tail call to them
};

void probe_set_deinit(struct probe_set *set);
struct probe_set probe_set_copy(const struct probe_set *set, const struct plan *plan);

// Two functions with the same state have the same stubs and patches.
static inline uint32_t probe_set_state(const struct probe_set *set, uint32_t function)
{
	return set->states ? set->states[function] : PROBE_TIMES;
}

static inline enum probe_mode probe_set_mode(const struct probe_set *set, uint32_t function)
{
	return probe_set_state(set, function) & STATE_MODE_MASK;
}

// Appends a copy of the function's links that is as its state has them.
void probe_state_links(uint32_t state, const struct plan *plan, uint32_t function, link_vec *links);

// One module of a process.
struct probe_wish {
	const struct bitmap *planned_coverage; // from plan_coverage(), when it was loaded
	const uint8_t *modes; // the wanted enum probe_mode of each function; or NULL for all to be timed
};

// Fills in a set for each of the graph's modules. They are worked out together, since tail calls cross between them.
void probe_sets_derive(const struct link_graph *graph, const struct probe_wish *wishes, struct probe_set *sets);
