// Which function may jump to which, among the modules of one process. It is worked out once, to be asked often.
#pragma once

#include "probes/plan.h"

// Functions are numbered across the modules, as nodes.
enum node_trait {
	NODE_HAS_EXITS = 1,  // silent or recorded
	NODE_IS_SILENT = 2,  // it is not traced, and has exits only to end others' tail calls
	NODE_IS_COLD = 4,    // it is part of another function
	NODE_IS_IFUNC = 8,   // one that an ifunc may pick, such as a memcpy
	NODE_ENDS_KEPT = 16, // a call of a function that is never demoted may end in it
};

struct link_edge {
	uint32_t from, to; // `to` is NO_INDEX for code that is not known
	uint32_t link;     // its index among those of `from`
	bool has_probe;    // which says that the target's exit will be seen
};

// A zeroed one is empty.
struct link_graph {
	index_vec first_nodes; // of each module, and then the count of all
	uint8_t *traits;       // for each node
	index_vec helpers;     // the nodes that have exits only for others' sake: the silent and the cold
	VEC(struct link_edge) edges;
};

// The plans have been solved.
void link_graph_init(struct link_graph *graph, const struct plan_member *members, size_t count);
void link_graph_deinit(struct link_graph *graph);
