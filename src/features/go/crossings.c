#include "features/go/crossings.h"

#include "base/prefix.h"
#include "code/go/names.h"

enum {
	TIME_BITS = 65
};

// A call's tag is its node, shifted left, and whether its crossing is the first on its thread.
struct stage_node {
	uint32_t function, parent, crossing;
	uint32_t first_child, last_child, next;
	struct stage_cost all, first; // with its children
	bool is_target, calls_target;
	struct stage_cost *later; // its own, after the first crossings, by the number of bits in a call's time
};

struct thread_share {
	uint32_t crossing, thread;
	uint64_t later_calls, later_ns;
};

static const char *symbol_of(const struct crossings *crossings, uint32_t function)
{
	return crossings->trace->functions.items[function].symbols;
}

static bool ends_with_name(const char *symbol, const char *name)
{
	const char *dot = strrchr(symbol, '.');
	return dot && !strcmp(dot + 1, name);
}

static uint32_t add_node(struct crossings *crossings, uint32_t parent, uint32_t function, uint32_t crossing)
{
	uint32_t index = (uint32_t)crossings->nodes.count;
	struct stage_node node = {
		.function = function,
		.parent = parent,
		.crossing = crossing,
		.first_child = NO_INDEX,
		.last_child = NO_INDEX,
		.next = NO_INDEX,
	};
	const struct crossing *owner = &crossings->crossings.items[crossing];
	const char *symbol = symbol_of(crossings, function);
	if (parent != NO_INDEX) {
		struct stage_node *above = &crossings->nodes.items[parent];
		const char *caller = symbol_of(crossings, above->function);
		const char *name = crossings->short_names[owner->root];
		if (owner->to_go) {
			node.calls_target = cgo_exported_name(symbol) != NULL;
			node.is_target = above->calls_target && ends_with_name(symbol, name);
		} else {
			// In a stripped program only its place tells the C side of the call.
			bool leaves_runtime = !strcmp(caller, "runtime.asmcgocall") && !starts_with(symbol, "runtime.");
			node.calls_target = leaves_runtime || cgo_callee_name(symbol);
			node.is_target = above->calls_target && strcmp(symbol, "_cgo_topofstack") != 0;
		}
		if (above->last_child == NO_INDEX)
			above->first_child = index;
		else
			crossings->nodes.items[above->last_child].next = index;
		above->last_child = index;
	}
	VEC_PUSH(&crossings->nodes, node);
	return index;
}

static uint64_t share_key(const struct crossings *crossings, uint32_t crossing, uint32_t thread)
{
	return (uint64_t)crossings->crossings.items[crossing].root << 32 | thread;
}

static uint32_t enter_root(struct crossings *crossings, const struct call *call)
{
	uint32_t thread = crossings->by_thread ? call->thread : NO_INDEX;
	uint64_t key = UINT64_C(1) << 63 | (uint64_t)call->function << 32 | thread;
	uint32_t node = map_get(&crossings->node_by_key, key);
	if (node == NO_INDEX) {
		VEC_PUSH(&crossings->crossings, (struct crossing){
							.to_go = !cgo_called_name(symbol_of(crossings, call->function)),
							.root = call->function,
							.thread = thread,
							.name = crossings->short_names[call->function],
							.node = (uint32_t)crossings->nodes.count,
							.slowest = NO_INDEX,
							.fastest = NO_INDEX,
						});
		node = add_node(crossings, NO_INDEX, call->function, (uint32_t)crossings->crossings.count - 1);
		map_put(&crossings->node_by_key, key, node);
	}
	uint32_t crossing = crossings->nodes.items[node].crossing;
	bool first = map_get(&crossings->share_by_key, share_key(crossings, crossing, call->thread)) == NO_INDEX;
	if (first) {
		map_put(&crossings->share_by_key, share_key(crossings, crossing, call->thread),
			(uint32_t)crossings->shares.count);
		VEC_PUSH(&crossings->shares, (struct thread_share){.crossing = crossing, .thread = call->thread});
	}
	first &= map_get(&crossings->earlier, share_key(crossings, crossing, call->thread)) == NO_INDEX;
	return node << 1 | (first && crossings->crossings.items[crossing].to_go);
}

// The time in the calls that the open call at this depth has made.
static uint64_t *children_of(struct crossings *crossings, uint32_t stack, uint32_t depth)
{
	uint64_t key = (uint64_t)stack << 32 | depth;
	uint32_t index = map_get(&crossings->children_by_place, key);
	if (index == NO_INDEX) {
		index = (uint32_t)crossings->children_ns.count;
		map_put(&crossings->children_by_place, key, index);
		VEC_PUSH(&crossings->children_ns, 0);
	}
	return &crossings->children_ns.items[index];
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct crossings *crossings = (struct crossings *)visitor;
	uint32_t parent = call->tag >> 1;
	struct stage_node *above = call->tag == NO_INDEX ? NULL : &crossings->nodes.items[parent];
	const struct crossing *owner = above ? &crossings->crossings.items[above->crossing] : NULL;
	// An exported function may be inlined in what cgo made for it, which then stands for it.
	if (above && above->calls_target && owner->to_go && above->first_child == NO_INDEX)
		above->is_target |=
			!ends_with_name(symbol_of(crossings, call->function), crossings->short_names[owner->root]);

	if (!above || above->is_target)
		return crossings->short_names[call->function] && !call->inherited ? enter_root(crossings, call)
										  : NO_INDEX;
	uint64_t key = (uint64_t)parent << 32 | call->function;
	uint32_t node = map_get(&crossings->node_by_key, key);
	if (node == NO_INDEX) {
		node = add_node(crossings, parent, call->function, above->crossing);
		map_put(&crossings->node_by_key, key, node);
	}
	return node << 1 | (call->tag & 1);
}

static void add_cost(struct stage_cost *total, struct stage_cost cost)
{
	*total = (struct stage_cost){total->calls + cost.calls, total->ns + cost.ns, total->events + cost.events};
}

static void add_later(struct stage_node *node, struct stage_cost cost)
{
	if (!node->later)
		node->later = NEW_ARRAY(struct stage_cost, TIME_BITS);
	add_cost(&node->later[cost.ns ? 64 - __builtin_clzll(cost.ns) : 0], cost);
}

static struct stage_cost usual_cost(const struct stage_node *node)
{
	uint64_t calls = node->all.calls - node->first.calls;
	struct stage_cost kept = {0};
	for (size_t bits = 0; node->later && bits < TIME_BITS && kept.calls < calls - calls / 100; bits++)
		add_cost(&kept, node->later[bits]);
	double scale = (double)calls / (double)MAX(kept.calls, 1);
	return (struct stage_cost){calls, (uint64_t)MIN((double)kept.ns * scale, 0x1p63),
				   (uint64_t)MIN((double)kept.events * scale, 0x1p63)};
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	struct crossings *crossings = (struct crossings *)visitor;
	if (call->tag == NO_INDEX)
		return;
	struct stage_node *node = &crossings->nodes.items[call->tag >> 1];
	struct stage_cost cost = {1, call->duration_ns, call->events};
	// Unlike self time, a stage's own includes being parked, as when it waits for a P.
	uint64_t *children_ns = children_of(crossings, call->stack, call->depth);
	uint64_t own_ns = call->duration_ns - MIN(*children_ns, call->duration_ns);
	*children_ns = 0;
	if (node->parent != NO_INDEX)
		*children_of(crossings, call->stack, call->depth - 1) += call->duration_ns;
	add_cost(&node->all, cost);
	if (call->tag & 1)
		add_cost(&node->first, cost);
	else
		add_later(node, node->is_target ? cost : (struct stage_cost){1, own_ns, call->self_events});
	// A goroutine may come back from C on another thread.
	uint32_t share =
		node->parent != NO_INDEX || (call->tag & 1)
			? NO_INDEX
			: map_get(&crossings->share_by_key, share_key(crossings, node->crossing, call->thread));
	if (share != NO_INDEX) {
		crossings->shares.items[share].later_calls++;
		crossings->shares.items[share].later_ns += call->duration_ns;
	}
}

static void take_out(struct stage_cost *total, struct stage_cost part)
{
	total->ns -= MIN(part.ns, total->ns);
	total->events -= MIN(part.events, total->events);
}

static void add_stage(struct crossings *crossings, struct crossing *crossing, const struct stage_node *node,
		      uint32_t depth, struct map *stage_by_function)
{
	struct stage own = {
		.function = node->function,
		.depth = depth,
		.all = node->all,
		.first = node->first,
		.usual = usual_cost(node),
	};
	for (uint32_t child = node->first_child; child != NO_INDEX; child = crossings->nodes.items[child].next) {
		take_out(&own.all, crossings->nodes.items[child].all);
		take_out(&own.first, crossings->nodes.items[child].first);
	}
	uint32_t index = map_get(stage_by_function, node->function);
	if (index == NO_INDEX) {
		map_put(stage_by_function, node->function, (uint32_t)crossing->stages.count);
		VEC_PUSH(&crossing->stages, own);
	} else {
		add_cost(&crossing->stages.items[index].all, own.all);
		add_cost(&crossing->stages.items[index].first, own.first);
		add_cost(&crossing->stages.items[index].usual, own.usual);
	}
	if (node->is_target && !node->calls_target && crossing->to_go)
		crossing->name = symbol_of(crossings, node->function);
}

static void list_stages(struct crossings *crossings, struct crossing *crossing)
{
	AUTO(map_deinit) struct map stage_by_function = {0};
	const struct stage_node *nodes = crossings->nodes.items;
	for (uint32_t at = crossing->node, depth = 0; at != NO_INDEX;) {
		add_stage(crossings, crossing, &nodes[at], depth, &stage_by_function);
		if (nodes[at].first_child != NO_INDEX) {
			at = nodes[at].first_child;
			depth++;
			continue;
		}
		for (; at != NO_INDEX && nodes[at].next == NO_INDEX; depth--)
			at = nodes[at].parent;
		at = at == NO_INDEX ? at : nodes[at].next;
	}
}

static void compare_threads(struct crossings *crossings)
{
	VEC_EACH(share, &crossings->shares) {
		struct crossing *crossing = &crossings->crossings.items[share->crossing];
		uint64_t mean_ns = share->later_ns / MAX(share->later_calls, 1);
		if (share->later_calls && (crossing->slowest == NO_INDEX || mean_ns > crossing->slowest_ns)) {
			crossing->slowest = share->thread;
			crossing->slowest_ns = mean_ns;
		}
		if (share->later_calls && (crossing->fastest == NO_INDEX || mean_ns < crossing->fastest_ns)) {
			crossing->fastest = share->thread;
			crossing->fastest_ns = mean_ns;
		}
	}
}

// An export's C side has the export's own name.
static void find_roots(struct crossings *crossings)
{
	size_t count = crossings->trace->functions.count;
	AUTO(map_deinit) struct map exports = {0};
	for (uint32_t i = 0; i < count; i++) {
		const char *name = cgo_exported_name(symbol_of(crossings, i));
		if (name)
			map_put(&exports, hash_string(name), i);
	}
	for (uint32_t i = 0; i < count; i++) {
		const char *symbol = symbol_of(crossings, i);
		crossings->short_names[i] =
			map_get(&exports, hash_string(symbol)) != NO_INDEX ? symbol : cgo_called_name(symbol);
	}
}

static int compare_crossings(const void *left, const void *right, void *nodes)
{
	const struct crossing *a = left;
	const struct crossing *b = right;
	uint64_t a_ns = ((struct stage_node *)nodes)[a->node].all.ns;
	uint64_t b_ns = ((struct stage_node *)nodes)[b->node].all.ns;
	return a_ns != b_ns ? COMPARE(b_ns, a_ns) : COMPARE(a->node, b->node);
}

static void note_earlier(struct call_visitor *visitor, const struct call *call)
{
	struct crossings *crossings = (struct crossings *)visitor;
	if (crossings->short_names[call->function] && call->outcome != OUTCOME_UNFINISHED)
		map_put(&crossings->earlier, (uint64_t)call->function << 32 | call->thread, 0);
}

// The first crossing that a window shows of a thread need not be the thread's first.
static void find_earlier(struct crossings *crossings, uint64_t from_ns)
{
	struct call_visitor own = crossings->visitor;
	struct filter before = {.to_ns = from_ns - 1};
	crossings->visitor = (struct call_visitor){.leave = note_earlier};
	calls_walk(crossings->trace, &before, &crossings->visitor);
	crossings->visitor = own;
}

static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	struct crossings *crossings = (struct crossings *)visitor;
	crossings->summary = *summary;
	compare_threads(crossings);
	VEC_EACH(crossing, &crossings->crossings)
		list_stages(crossings, crossing);
	if (crossings->crossings.count)
		qsort_r(crossings->crossings.items, crossings->crossings.count, sizeof(struct crossing),
			compare_crossings, crossings->nodes.items);
}

struct call_visitor *crossings_init(struct crossings *crossings, struct trace *trace, struct filter *filter,
				    bool by_thread)
{
	*crossings = (struct crossings){
		.visitor = {.enter = enter, .leave = leave, .finish = finish},
		.trace = trace,
		.by_thread = by_thread,
		.short_names = NEW_ARRAY(const char *, trace->functions.count),
	};
	find_roots(crossings);
	if (filter->from_ns)
		find_earlier(crossings, filter->from_ns);
	return &crossings->visitor;
}

void crossings_deinit(struct crossings *crossings)
{
	VEC_EACH(crossing, &crossings->crossings)
		VEC_FREE(&crossing->stages);
	VEC_FREE(&crossings->crossings);
	VEC_EACH(node, &crossings->nodes)
		free(node->later);
	VEC_FREE(&crossings->nodes);
	VEC_FREE(&crossings->shares);
	map_deinit(&crossings->node_by_key);
	map_deinit(&crossings->share_by_key);
	map_deinit(&crossings->earlier);
	map_deinit(&crossings->children_by_place);
	VEC_FREE(&crossings->children_ns);
	free(crossings->short_names);
}
