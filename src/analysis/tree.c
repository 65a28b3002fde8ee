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

static uint32_t add_frame(struct tree *tree, uint32_t parent, uint32_t function)
{
	size_t known = tree->nodes.count;
	uint32_t node = tree_child(tree, parent, function, false);
	if (node >= known)
		tree->nodes.items[node].recursive = tree_is_on_path(tree, parent, function);
	return node;
}

uint32_t tree_call(struct tree *tree, uint32_t caller, const struct call *call)
{
	uint64_t key = (uint64_t)caller << 32 | call->function;
	uint32_t node = map_get(&tree->node_by_key, key);
	if (node != NO_INDEX)
		return node;
	uint32_t inlined[MAX_INLINE_DEPTH];
	size_t count = caller == NO_INDEX ? 0
					  : places_between(tree->trace, tree->nodes.items[caller].function,
							   call->function, inlined);
	for (size_t i = 0; i < count; i++)
		caller = add_frame(tree, caller, inlined[i]);
	node = tree_child(tree, caller, call->function, call->recursive);
	map_put(&tree->node_by_key, key, node);
	return node;
}

bool tree_is_on_path(const struct tree *tree, uint32_t node, uint32_t function)
{
	while (node != NO_INDEX && tree->nodes.items[node].function != function)
		node = tree->nodes.items[node].parent;
	return node != NO_INDEX;
}

uint32_t tree_add_frames(struct tree *tree, uint32_t parent, const struct cpu_sample *sample)
{
	for (size_t i = 0; i < sample->frame_count; i++)
		parent = add_frame(tree, parent, sample->frames[i]);
	return parent;
}

bool tree_is_only_sampled(const struct tree *tree, uint32_t index)
{
	const struct tree_node *node = &tree->nodes.items[index];
	bool has_samples = tree->cpu.count && (tree->cpu.items[index].total.count || tree->cpu.items[index].own.count);
	return has_samples && !node->calls && !node->total_ns && !node->self_ns;
}

static struct node_cpu *cpu_of(struct tree *tree, uint32_t node)
{
	VEC_EXTEND_TO(&tree->cpu, (size_t)node + 1);
	return &tree->cpu.items[node];
}

static void add_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct tree *tree = (struct tree *)visitor;
	cpu_summary_add(&tree->cpu_summary, sample);
	if (sample->function != NO_INDEX)
		tally_add(&cpu_of(tree, tree_add_frames(tree, sample->tag, sample))->own, sample->ns);
}

ALWAYS_INLINE uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	return tree_call((struct tree *)visitor, call->tag, call);
}

ALWAYS_INLINE void leave(struct call_visitor *visitor, const struct call *call)
{
	struct tree *tree = (struct tree *)visitor;
	struct tree_node *node = &tree->nodes.items[call->tag];
	node->cut += cut_has_call(tree->trace, call);
	node->calls += !call->inherited;
	node->total_ns += call->duration_ns;
	node->self_ns += call->self_ns;
	node->elapsed_ns += call->elapsed_ns;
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
		sum->elapsed_ns += node->elapsed_ns;
		sum->events += node->events;
		if (i < part->cpu.count)
			tally_merge(&cpu_of(tree, places[i])->own, &part->cpu.items[i].own);
	}
	if (ids)
		cpu_summary_merge(&tree->cpu_summary, &part->cpu_summary);
	tree_deinit(part);
	free(part);
}

static void add_up_samples(struct tree *tree)
{
	VEC_EXTEND_TO(&tree->cpu, tree->nodes.count);
	for (size_t i = tree->nodes.count; i-- > 0;) {
		struct node_cpu *cpu = &tree->cpu.items[i];
		uint32_t parent = tree->nodes.items[i].parent;
		tally_merge(&cpu->total, &cpu->own);
		if (parent != NO_INDEX)
			tally_merge(&tree->cpu.items[parent].total, &cpu->total);
	}
}

static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	struct tree *tree = (struct tree *)visitor;
	tree->summary = *summary;
	if (trace_has_samples(tree->trace))
		add_up_samples(tree);
	map_deinit(&tree->node_by_key);
}

struct call_visitor *tree_begin(struct tree *tree, const struct trace *trace)
{
	*tree = (struct tree){
		.visitor =
			{
				.enter = enter,
				.leave = leave,
				.sample = add_sample,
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
	*callers = (struct tree){.summary = tree->summary, .cpu_summary = tree->cpu_summary};
	VEC_EACH(start, &tree->nodes) {
		if (!functions[start->function])
			continue;
		uint32_t inverted = NO_INDEX;
		uint32_t at = (uint32_t)(start - tree->nodes.items);
		const struct node_cpu *cpu = tree->cpu.count ? &tree->cpu.items[at] : NULL;
		for (size_t depth = 0; at != NO_INDEX && depth < max_depth;
		     at = tree->nodes.items[at].parent, depth++) {
			inverted = tree_child(callers, inverted, tree->nodes.items[at].function, false);
			struct tree_node *node = &callers->nodes.items[inverted];
			node->calls += start->calls;
			node->cut += start->cut;
			node->self_ns += start->self_ns;
			node->total_ns += start->recursive ? 0 : start->total_ns;
			node->elapsed_ns += start->recursive ? 0 : start->elapsed_ns;
			node->events += start->recursive ? 0 : start->events;
			if (cpu)
				tally_merge(&cpu_of(callers, inverted)->own, &cpu->own);
			if (cpu && !start->recursive)
				tally_merge(&cpu_of(callers, inverted)->total, &cpu->total);
		}
	}
	map_deinit(&callers->node_by_key);
}

void tree_deinit(struct tree *tree)
{
	VEC_FREE(&tree->nodes);
	VEC_FREE(&tree->cpu);
	map_deinit(&tree->node_by_key);
}
