#include "analysis/tree.h"

#include "model/cuts.h"
#include "model/steps.h"

uint32_t tree_child(struct tree *tree, uint32_t parent, uint32_t function, bool recursive)
{
	uint64_t key = (uint64_t)parent << 32 | function;
	uint32_t node = map_get(&tree->node_by_key, key);
	if (node != NO_INDEX)
		return node;
	node = (uint32_t)tree->nodes.count;
	map_put(&tree->node_by_key, key, node);
	VEC_PUSH(&tree->nodes, (struct tree_node){.function = function, .parent = parent, .recursive = recursive});
	return node;
}

ALWAYS_INLINE uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	return tree_child((struct tree *)visitor, call->tag, call->function, call->recursive);
}

ALWAYS_INLINE void leave(struct call_visitor *visitor, const struct call *call)
{
	struct tree *tree = (struct tree *)visitor;
	struct tree_node *node = &tree->nodes.items[call->tag];
	node->cut += cut_has_call(tree->trace, call);
	node->calls += !call->inherited;
	node->total_ns += call->duration_ns;
	node->self_ns += call->self_ns;
	node->events += call->events;
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, enter, leave);
}

static struct call_visitor *split(const struct call_visitor *visitor)
{
	struct tree *part = NEW(struct tree);
	part->visitor = *visitor;
	part->trace = ((const struct tree *)visitor)->trace;
	return &part->visitor;
}

static void merge(struct call_visitor *visitor, struct call_visitor *other, const int64_t *ids)
{
	struct tree *tree = (struct tree *)visitor;
	struct tree *part = (struct tree *)other;
	AUTO_FREE uint32_t *places = NEW_ARRAY(uint32_t, part->nodes.count);
	for (size_t i = 0; ids && i < part->nodes.count; i++) {
		const struct tree_node *node = &part->nodes.items[i];
		places[i] = tree_child(tree, node->parent == NO_INDEX ? NO_INDEX : places[node->parent], node->function,
				       node->recursive);
		struct tree_node *sum = &tree->nodes.items[places[i]];
		sum->calls += node->calls;
		sum->total_ns += node->total_ns;
		sum->self_ns += node->self_ns;
		sum->events += node->events;
	}
	tree_deinit(part);
	free(part);
}

static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	struct tree *tree = (struct tree *)visitor;
	tree->summary = *summary;
	map_deinit(&tree->node_by_key);
}

struct call_visitor *tree_begin(struct tree *tree, const struct trace *trace)
{
	*tree = (struct tree){
		.visitor =
			{
				.enter = enter,
				.leave = leave,
				.finish = finish,
				.run_ordinary = run_ordinary,
				.split = split,
				.merge = merge,
			},
		.trace = trace,
	};
	return &tree->visitor;
}

void tree_init(struct tree *tree, struct trace *trace, struct filter *filter)
{
	calls_walk(trace, filter, tree_begin(tree, trace));
}

void tree_init_callers(struct tree *callers, const struct tree *tree, const bool *functions, size_t max_depth)
{
	*callers = (struct tree){.summary = tree->summary};
	VEC_EACH(start, &tree->nodes) {
		if (!functions[start->function])
			continue;
		uint32_t inverted = NO_INDEX;
		uint32_t at = (uint32_t)(start - tree->nodes.items);
		for (size_t depth = 0; at != NO_INDEX && depth < max_depth;
		     at = tree->nodes.items[at].parent, depth++) {
			inverted = tree_child(callers, inverted, tree->nodes.items[at].function, false);
			struct tree_node *node = &callers->nodes.items[inverted];
			node->calls += start->calls;
			node->cut += start->cut;
			node->self_ns += start->self_ns;
			node->total_ns += start->recursive ? 0 : start->total_ns;
			node->events += start->recursive ? 0 : start->events;
		}
	}
	map_deinit(&callers->node_by_key);
}

void tree_deinit(struct tree *tree)
{
	VEC_FREE(&tree->nodes);
	map_deinit(&tree->node_by_key);
}
