// Totals for each distinct stack.
#pragma once

#include "base/map.h"
#include "model/calls.h"

// A node comes after its parent.
struct tree_node {
	uint32_t function, parent; // a root's parent is NO_INDEX
	uint64_t calls, total_ns, self_ns;
	uint64_t events;
	uint64_t cut;   // calls that began before the snapshot
	bool recursive; // its function is also one of its ancestors'
};

struct tree {
	struct call_visitor visitor;
	const struct trace *trace; // NULL in one that is built by hand
	VEC(struct tree_node) nodes;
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
void tree_deinit(struct tree *tree);
