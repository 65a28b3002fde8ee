#include "features/why/causes.h"

#include "present/stacks.h"

// A cause is named by the deepest function that has this much of its excess. Above that a caller says more, all the
// more so if the callee is a library's.
static const double DOMINANT_SHARE = 0.9, DOMINANT_SHARE_OF_LIBRARY = 0.98;
// Callees on different tasks are told apart if they have this much.
static const double NOTABLE_SHARE = 0.15;
// Of the largest cause's excess.
static const double LEAST_SHARE = 0.01;

enum {
	MOST_CAUSES = 20
};

// A state and a stack, with all the stacks that go on from it.
struct comparison_node {
	enum state state;
	uint32_t stack;
	uint32_t parent, last_child, earlier_sibling; // each plus one
	double ns, usual_ns;
	struct witness {
		double ns;
		size_t piece;
	} within, own; // the pieces with the most time in all of it, and in no callee
};

static uint32_t find_node(struct comparison *comparison, enum state state, uint32_t stack)
{
	uint64_t key = (uint64_t)state << 32 | stack;
	uint32_t index = map_get(&comparison->node_by_key, key);
	if (index == NO_INDEX) {
		index = (uint32_t)comparison->nodes.count;
		map_put(&comparison->node_by_key, key, index);
		VEC_PUSH(&comparison->nodes, (struct comparison_node){.state = state, .stack = stack});
	}
	return index;
}

static uint32_t find_parent(struct comparison *comparison, uint32_t index)
{
	struct comparison_node node = comparison->nodes.items[index];
	if (node.parent || !node.stack)
		return node.parent - 1;
	uint32_t parent =
		find_node(comparison, node.state, stack_table_top(&comparison->history->stacks, node.stack)->caller);
	comparison->nodes.items[index].parent = parent + 1;
	comparison->nodes.items[index].earlier_sibling = comparison->nodes.items[parent].last_child;
	comparison->nodes.items[parent].last_child = index + 1;
	return parent;
}

static void consider(struct witness *best, struct witness other)
{
	if (other.ns > best->ns)
		*best = other;
}

static void add_path(struct comparison *comparison, struct piece_range path, double slow_weight, double usual_weight)
{
	AUTO_VEC share_vec shares = {0};
	for (size_t i = path.first; i < path.end; i++) {
		const struct piece *piece = &comparison->paths->pieces.items[i];
		activity_list(comparison->activity, piece, &shares);
		VEC_EACH(share, &shares) {
			enum state state =
				share->is_fault && piece->state == STATE_RUNNING ? STATE_FAULTS : piece->state;
			struct witness witness = {.ns = (double)share->ns * slow_weight, .piece = i};
			uint32_t at = find_node(comparison, state, share->stack);
			consider(&comparison->nodes.items[at].own, witness);
			for (; at != NO_INDEX; at = find_parent(comparison, at)) {
				struct comparison_node *node = &comparison->nodes.items[at];
				node->ns += witness.ns;
				node->usual_ns += (double)share->ns * usual_weight;
				consider(&node->within, witness);
			}
		}
	}
}

void comparison_add_slow(struct comparison *comparison, struct piece_range path, double weight)
{
	add_path(comparison, path, weight, 0);
}

void comparison_add_usual(struct comparison *comparison, struct piece_range path, double weight)
{
	add_path(comparison, path, 0, weight);
}

static double excess_of(const struct comparison_node *node)
{
	return node->ns - node->usual_ns;
}

static void add_cause(cause_vec *causes, const struct comparison_node *node, struct witness witness)
{
	if (excess_of(node) >= 1 && witness.ns > 0)
		VEC_PUSH(causes, (struct cause){
					 .state = node->state,
					 .stack = node->stack,
					 .ns = (uint64_t)node->ns,
					 .excess_ns = (uint64_t)excess_of(node),
					 .piece = witness.piece,
				 });
}

static const struct piece *main_piece(const struct comparison *comparison, const struct comparison_node *node)
{
	return &comparison->paths->pieces.items[node->within.piece];
}

// A node that is yet to be listed, and the excess that it is the main part of.
struct pending_node {
	uint32_t index;
	double whole_ns;
};

static bool is_dominant(const struct comparison *comparison, const struct comparison_node *node, double whole_ns)
{
	const struct history *history = comparison->history;
	bool is_library =
		stack_function_is_library(history->trace, stack_table_top(&history->stacks, node->stack)->function);
	return excess_of(node) >= (is_library ? DOMINANT_SHARE_OF_LIBRARY : DOMINANT_SHARE) * whole_ns;
}

// Whether the node's callees are better told apart than taken together.
static bool should_split(const struct comparison *comparison, const struct comparison_node *node, double whole_ns)
{
	const struct comparison_node *nodes = comparison->nodes.items;
	for (uint32_t at = node->last_child; at; at = nodes[at - 1].earlier_sibling) {
		const struct comparison_node *child = &nodes[at - 1];
		bool is_notable = excess_of(child) > NOTABLE_SHARE * excess_of(node);
		bool is_elsewhere = main_piece(comparison, child)->actor != main_piece(comparison, node)->actor;
		if (is_dominant(comparison, child, whole_ns) || (is_notable && is_elsewhere))
			return true;
	}
	return !stack_has_own_function(comparison->history->trace, comparison->history->stacks.frames.items,
				       node->stack);
}

static cause_vec list_causes(const struct comparison *comparison)
{
	const struct comparison_node *nodes = comparison->nodes.items;
	cause_vec causes = {0};
	AUTO_VEC VEC(struct pending_node) pending = {0};
	for (uint32_t i = 0; i < comparison->nodes.count; i++)
		if (!nodes[i].stack)
			VEC_PUSH(&pending, (struct pending_node){i, excess_of(&nodes[i])});
	while (pending.count) {
		struct pending_node next = VEC_POP(&pending);
		const struct comparison_node *node = &nodes[next.index];
		if (excess_of(node) > 0 && !should_split(comparison, node, next.whole_ns)) {
			add_cause(&causes, node, node->within);
			continue;
		}
		struct comparison_node rest = *node;
		for (uint32_t at = node->last_child; at; at = nodes[at - 1].earlier_sibling) {
			const struct comparison_node *child = &nodes[at - 1];
			bool goes_on = next.whole_ns > 0 && is_dominant(comparison, child, next.whole_ns);
			rest.ns -= child->ns;
			rest.usual_ns -= child->usual_ns;
			VEC_PUSH(&pending, (struct pending_node){at - 1, goes_on ? next.whole_ns : excess_of(child)});
		}
		add_cause(&causes, &rest, node->own);
	}
	return causes;
}

static int compare_causes(const void *left, const void *right)
{
	const struct cause *a = left;
	const struct cause *b = right;
	if (a->excess_ns != b->excess_ns)
		return COMPARE(b->excess_ns, a->excess_ns);
	return a->state != b->state ? COMPARE(a->state, b->state) : COMPARE(a->stack, b->stack);
}

cause_vec comparison_finish(struct comparison *comparison)
{
	cause_vec causes = list_causes(comparison);
	VEC_SORT(&causes, compare_causes);
	causes.count = MIN(causes.count, MOST_CAUSES);
	while (causes.count && (double)VEC_LAST(&causes).excess_ns < LEAST_SHARE * (double)causes.items[0].excess_ns)
		causes.count--;
	VEC_FREE(&comparison->nodes);
	map_deinit(&comparison->node_by_key);
	return causes;
}
