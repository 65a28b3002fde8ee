// Totals for each distinct stack.
#pragma once

#include "analysis/cpu.h"
#include "base/map.h"
#include "model/calls.h"

// A node comes after its parent.
struct tree_node {
	uint32_t function, parent; // a root's parent is NO_INDEX
	uint64_t calls, total_ns, self_ns;
	uint64_t elapsed_ns; // as `total_ns`, with weft's cost left in
	uint64_t events;
	uint64_t cut;   // calls that began before the snapshot
	bool recursive; // its function is also one of its ancestors'
};

// The samples whose stack is a node's, and those with the ones below it.
struct node_cpu {
	struct tally own, total;
};

struct tree {
	struct call_visitor visitor;
	const struct trace *trace; // may be NULL in one that is built by hand
	VEC(struct tree_node) nodes;
	VEC(struct node_cpu) cpu; // for each node, if the trace has samples; otherwise empty
	struct cpu_summary cpu_summary;
	struct map node_by_key;
	struct walk_summary summary;
};

// Returns the visitor that fills it in.
struct call_visitor *tree_begin(struct tree *tree, const struct trace *trace);
// The same, with a walk of its own.
void tree_init(struct tree *tree, struct trace *trace, struct filter *filter);
// Turns a tree upside down: the flagged functions are the roots, and their callers the children. Each node has the
// calls and time of its root that came by that path.
void tree_init_callers(struct tree *callers, const struct tree *tree, const bool *functions, size_t max_depth);
// For a tree that is being built by hand, from a zeroed one. Adds the node if it is new.
uint32_t tree_child(struct tree *tree, uint32_t parent, uint32_t function, bool recursive);
// Likewise for a call, below any inlined functions that it was made from. It needs the trace.
uint32_t tree_call(struct tree *tree, uint32_t caller, const struct call *call);
// Likewise for each of a sample's frames in turn. Returns the last node, or `parent` if there is no frame.
uint32_t tree_add_frames(struct tree *tree, uint32_t parent, const struct cpu_sample *sample);
bool tree_is_on_path(const struct tree *tree, uint32_t node, uint32_t function);
// Whether samples found that stack, and no call did.
bool tree_is_only_sampled(const struct tree *tree, uint32_t node);
void tree_deinit(struct tree *tree);
