// Finds where a copy of an inlined function begins and ends. A compiler may mix its instructions with its caller's,
// move some out of a loop, or make several ways into it. So it has a region only if one instruction is passed once for
// each call, and before nearly all of the rest.
#pragma once

#include "probes/plan.h"

// The flow of control in one function. Instructions go by their indexes.
struct flow_graph {
	const struct instruction *instructions;
	uint32_t count;
	index_vec *successors, *predecessors; // for each
	bool *is_reached;                     // from the function's start
};

struct region {
	uint32_t entry;
	bool begins_after; // that instruction, as it falls through to the start of the copy's own loop
	index_vec exits;   // a call is over when one of these is reached
};

void flow_graph_init(struct flow_graph *graph, struct plan *plan, uint32_t function, const struct code *code);
void flow_graph_deinit(struct flow_graph *graph);
// `is_copy` has a flag for each instruction. `stated_entry` is the compiler's word, or NO_INDEX. The caller frees the
// exits, whatever this returns.
bool region_find(struct region *region, const struct flow_graph *graph, const bool *is_copy, uint32_t stated_entry);
