// Calls between Go and C, stage by stage. A crossing is the tree of calls from the stub that cgo generated down to the
// programmer's function, which counts as one stage with all that it calls.
#pragma once

#include "base/map.h"
#include "model/calls.h"

struct stage_cost {
	uint64_t calls, ns, events;
};

// A function, wherever in the crossing it is called.
struct stage {
	uint32_t function, depth;
	struct stage_cost all;
	struct stage_cost first; // the part from each thread's first crossing, which may wait for the runtime to start
	// The rest, with its slowest hundredth counted as the others' average. Probes make a crossing many times as
	// long, and so as likely to meet an interrupt.
	struct stage_cost usual;
};

struct crossing {
	bool to_go;
	uint32_t root;   // the generated function that it starts with
	uint32_t thread; // NO_INDEX for all
	const char *name;
	uint32_t node;
	VEC(struct stage) stages; // in order of first call, callers first; the first is the root
	// The threads whose later crossings took longest and shortest on average; NO_INDEX without any.
	uint32_t slowest, fastest;
	uint64_t slowest_ns, fastest_ns;
};

struct crossings {
	struct call_visitor visitor;
	struct trace *trace;
	bool by_thread;
	VEC(struct crossing) crossings;
	VEC(struct stage_node) nodes;
	VEC(struct thread_share) shares;
	struct map node_by_key, share_by_key, children_by_place;
	struct map earlier; // the roots and threads of the crossings before the window
	VEC(uint64_t) children_ns;
	const char **short_names; // of each function that starts a crossing
	struct walk_summary summary;
};

// Returns the visitor that fills them in. If its walk has a window, this walks over what comes before.
struct call_visitor *crossings_init(struct crossings *crossings, struct trace *trace, struct filter *filter,
				    bool by_thread);
void crossings_deinit(struct crossings *crossings);
