// Calls and time for each stack, in a bounded number of nodes. The lightest stacks give way, and their callers keep
// their weight.
#pragma once

#include "base/map.h"
#include "model/cpu_sample.h"

// A node comes after its parent. The first is the root, and stands for no call. A call's tag is its node, less one.
struct sum {
	uint32_t function, parent;
	uint64_t calls, total_ns, self_ns;
};

// What the loop over calls does not touch.
struct sum_detail {
	uint64_t cpu_ns;                     // of the samples with just this stack
	uint64_t dropped_ns, dropped_cpu_ns; // the self time and the same, of the stacks below that have given way
	uint32_t cuts;                       // how often some of its children did
	uint32_t survivals;                  // how many of its parent's cuts it came through
	bool recursive;
};

struct sums {
	VEC(struct sum) nodes;
	VEC(struct sum_detail) details;
	struct map node_by_key;
};

// A stack's time, with all below it.
struct sum_weight {
	uint64_t ns, cpu_ns;
	bool is_partial; // it has given way in some of what was added up, so its figures are too low
};

// The calls of one function from another.
struct edge {
	uint32_t callee, caller; // the second is NO_INDEX for none
	uint64_t calls, total_ns, self_ns, cpu_ns;
};

struct edges {
	VEC(struct edge) all;
	struct map edge_by_key;
};

void sums_init(struct sums *sums);
void sums_deinit(struct sums *sums);
uint32_t sums_add_node(struct sums *sums, uint32_t parent, uint32_t function, bool recursive);
// Its node lies below any inlined functions that it was made from.
uint32_t sums_add_call(struct sums *sums, const struct trace *trace, const struct call *call);
// Returns the sample's node.
uint32_t sums_add_sample(struct sums *sums, const struct cpu_sample *sample);
void sums_add_all(struct sums *sums, const struct sums *more);
// Returns false if there were no more than that already.
bool sums_prune(struct sums *sums, size_t most);
// One for each node. The caller frees them.
struct sum_weight *sums_weigh(const struct sums *sums);
void sums_encode(const struct sums *sums, byte_vec *out);
// Adds to those that are there.
void sums_decode(struct sums *sums, struct cursor in);

void edges_deinit(struct edges *edges);
void edges_add(struct edges *edges, const struct edge *edge);
// The sums must not have been pruned.
void edges_add_sums(struct edges *edges, const struct sums *sums);

ALWAYS_INLINE uint32_t sums_child(struct sums *sums, uint32_t parent, uint32_t function, bool recursive)
{
	uint32_t node_plus_one = map_probe(&sums->node_by_key, (uint64_t)parent << 32 | function)->value_plus_one;
	return LIKELY(node_plus_one) ? node_plus_one - 1 : sums_add_node(sums, parent, function, recursive);
}

ALWAYS_INLINE uint32_t sums_enter(struct sums *sums, const struct trace *trace, const struct call *call)
{
	uint64_t key = (uint64_t)(call->tag + 1) << 32 | call->function;
	uint32_t node_plus_one = map_probe(&sums->node_by_key, key)->value_plus_one;
	return LIKELY(node_plus_one) ? node_plus_one - 2 : sums_add_call(sums, trace, call) - 1;
}

ALWAYS_INLINE void sums_leave(struct sums *sums, const struct call *call)
{
	struct sum *node = &sums->nodes.items[call->tag + 1];
	node->calls += !call->inherited;
	node->total_ns += call->duration_ns;
	node->self_ns += call->self_ns;
}
