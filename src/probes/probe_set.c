#include "probes/probe_set.h"

#include "probes/store.h"

// A function's later links share the last bit.
static uint32_t link_bit(size_t index)
{
	return UINT32_C(1) << MIN(STATE_FIRST_LINK + index, 31);
}

void probe_set_deinit(struct probe_set *set)
{
	free(set->states);
	bitmap_deinit(&set->coverage);
	*set = (struct probe_set){0};
}

static uint32_t *copy_states(const uint32_t *states, size_t count)
{
	return memcpy(must_realloc(NULL, count + 1, sizeof(*states)), states, count * sizeof(*states));
}

struct probe_set probe_set_copy(const struct probe_set *set, const struct plan *plan)
{
	if (!set->states)
		return (struct probe_set){0};
	return (struct probe_set){
		.states = copy_states(set->states, plan->binary->functions.count),
		.coverage = bitmap_copy(&set->coverage),
	};
}

void probe_state_links(uint32_t state, const struct plan *plan, uint32_t function, link_vec *links)
{
	link_vec planned = plan_links(plan, function);
	for (size_t i = 0; i < planned.count; i++) {
		VEC_PUSH(links, planned.items[i]);
		if (planned.items[i].probe == LINK_FOLLOWED && (state & link_bit(i)))
			VEC_LAST(links).probe = LINK_BLIND;
	}
}

struct derivation {
	const struct link_graph *graph;
	uint32_t node_count;
	uint32_t *states; // for each node, as are the rest
	bool *covered;
	bool *reached;
};

static bool has_trait(const struct derivation *derivation, uint32_t node, enum node_trait trait)
{
	return derivation->graph->traits[node] & trait;
}

// Returns whether that is new.
static bool drop_silent_exits(struct derivation *derivation, uint32_t node)
{
	bool may_drop = has_trait(derivation, node, NODE_IS_SILENT) && !has_trait(derivation, node, NODE_ENDS_KEPT);
	if (!may_drop || derivation->states[node] != PROBE_TIMES)
		return false;
	derivation->states[node] = PROBE_OFF;
	return true;
}

// Silent exits cost something at every call, and nothing counts that. So they go from what an unpatched function
// tail-calls, which is as hot as it was, and from the short routines that nearly everything calls.
static void drop_hot_exits(struct derivation *derivation)
{
	const struct link_graph *graph = derivation->graph;
	VEC_EACH(node, &graph->helpers)
		if (has_trait(derivation, *node, NODE_IS_IFUNC))
			drop_silent_exits(derivation, *node);
	for (bool changed = true; changed;) {
		changed = false;
		VEC_EACH(edge, &graph->edges)
			if (edge->to != NO_INDEX && derivation->states[edge->from] == PROBE_OFF)
				changed |= drop_silent_exits(derivation, edge->to);
	}
}

// A cold part's exits end the calls of whatever leads to it.
static void drop_exits_of_cold_parts(struct derivation *derivation)
{
	const struct link_graph *graph = derivation->graph;
	for (bool changed = true; changed;) {
		changed = false;
		VEC_EACH(edge, &graph->edges) {
			if (edge->to == NO_INDEX || derivation->reached[edge->to] ||
			    !has_trait(derivation, edge->to, NODE_IS_COLD))
				continue;
			bool from_cold = has_trait(derivation, edge->from, NODE_IS_COLD);
			bool has_exits = from_cold ? derivation->reached[edge->from]
						   : derivation->states[edge->from] == PROBE_TIMES;
			derivation->reached[edge->to] = has_exits;
			changed |= has_exits;
		}
	}
	VEC_EACH(node, &graph->helpers)
		if (has_trait(derivation, *node, NODE_IS_COLD) && !derivation->reached[*node])
			derivation->states[*node] = PROBE_OFF;
}

static void uncover_demoted(struct derivation *derivation)
{
	for (uint32_t node = 0; node < derivation->node_count; node++) {
		if (derivation->states[node] == PROBE_TIMES)
			continue;
		if (has_trait(derivation, node, NODE_ENDS_KEPT))
			derivation->states[node] |= STATE_SILENT_EXITS;
		else
			derivation->covered[node] = false;
	}
}

static bool is_followed(const struct derivation *derivation, const struct link_edge *edge)
{
	return edge->to != NO_INDEX && derivation->covered[edge->to];
}

// Silent exits are no use in a function that may jump on to code without any.
static void narrow_coverage(struct derivation *derivation)
{
	for (bool changed = true; changed;) {
		changed = false;
		VEC_EACH(edge, &derivation->graph->edges) {
			bool is_silent = has_trait(derivation, edge->from, NODE_IS_SILENT) ||
					 (derivation->states[edge->from] & STATE_SILENT_EXITS);
			if (!is_silent || !derivation->covered[edge->from] || is_followed(derivation, edge))
				continue;
			derivation->covered[edge->from] = false;
			changed = true;
		}
	}
}

static void flag_blind_links(struct derivation *derivation)
{
	VEC_EACH(edge, &derivation->graph->edges) {
		uint32_t *state = &derivation->states[edge->from];
		bool is_timed =
			(*state & STATE_MODE_MASK) == PROBE_TIMES && !has_trait(derivation, edge->from, NODE_IS_SILENT);
		if (is_timed && edge->has_probe && !is_followed(derivation, edge))
			*state |= link_bit(edge->link);
	}
}

// Returns whether any function is to be unpatched.
static bool take_wish(struct derivation *derivation, const struct probe_wish *wish, uint32_t first, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		derivation->covered[first + i] = bitmap_has(wish->planned_coverage, i);
	if (!wish->modes)
		return false;
	for (uint32_t i = 0; i < count; i++)
		derivation->states[first + i] = wish->modes[i];
	return memchr(wish->modes, PROBE_OFF, count);
}

static struct probe_set extract_set(const struct derivation *derivation, const struct probe_wish *wish, uint32_t first,
				    uint32_t count)
{
	struct probe_set set = {
		.states = copy_states(derivation->states + first, count),
		.coverage = bitmap_copy(wish->planned_coverage),
	};
	for (uint32_t i = 0; i < count; i++)
		if (!derivation->covered[first + i] && bitmap_has(&set.coverage, i))
			bitmap_fill(&set.coverage, i, i + 1, false);
	return set;
}

void probe_sets_derive(const struct link_graph *graph, const struct probe_wish *wishes, struct probe_set *sets)
{
	const uint32_t *firsts = graph->first_nodes.items;
	size_t module_count = graph->first_nodes.count - 1;
	size_t node_count = firsts[module_count];
	AUTO_FREE uint32_t *states = NEW_ARRAY(uint32_t, node_count + 1);
	AUTO_FREE bool *covered = NEW_ARRAY(bool, node_count + 1);
	AUTO_FREE bool *reached = NEW_ARRAY(bool, node_count + 1);
	struct derivation derivation = {
		.graph = graph,
		.node_count = (uint32_t)node_count,
		.states = states,
		.covered = covered,
		.reached = reached,
	};
	bool any_unpatched = false;
	for (size_t i = 0; i < module_count; i++)
		any_unpatched |= take_wish(&derivation, &wishes[i], firsts[i], firsts[i + 1] - firsts[i]);

	if (any_unpatched)
		drop_hot_exits(&derivation);
	drop_exits_of_cold_parts(&derivation);
	uncover_demoted(&derivation);
	narrow_coverage(&derivation);
	flag_blind_links(&derivation);
	for (size_t i = 0; i < module_count; i++)
		sets[i] = extract_set(&derivation, &wishes[i], firsts[i], firsts[i + 1] - firsts[i]);
}
