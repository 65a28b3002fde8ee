#include "probes/link_graph.h"

#include "probes/decode.h"
#include "probes/store.h"
#include "probes/targets.h"

static uint32_t node_of(const struct link_graph *graph, const struct linker *linker, struct target target)
{
	return graph->first_nodes.items[target.member - linker->members] + target.function;
}

static void add_edges(struct link_graph *graph, struct linker *linker, struct target from)
{
	link_vec links = plan_links(from.member->plan, from.function);
	for (uint32_t i = 0; i < links.count; i++) {
		const struct link *link = &links.items[i];
		if (link->kind == LINK_RETURN)
			continue;
		struct link_edge edge = {
			.from = node_of(graph, linker, from),
			.to = NO_INDEX,
			.link = i,
			.has_probe = link->probe == LINK_FOLLOWED,
		};
		linker_follow(linker, from.member, link);
		if (!linker->known)
			VEC_PUSH(&graph->edges, edge);
		VEC_EACH(target, &linker->targets) {
			edge.to = node_of(graph, linker, *target);
			VEC_PUSH(&graph->edges, edge);
		}
	}
}

static void add_functions(struct link_graph *graph, struct linker *linker, const struct plan_member *member)
{
	const struct plan *plan = member->plan;
	for (uint32_t i = 0; i < plan->binary->functions.count; i++) {
		const struct function_plan *function = &plan->functions[i];
		struct target target = {.member = member, .function = i};
		uint32_t node = node_of(graph, linker, target);
		if (function->exits < EXITS_SILENT)
			continue;
		bool is_silent = function->exits == EXITS_SILENT;
		graph->traits[node] = NODE_HAS_EXITS | (is_silent ? NODE_IS_SILENT : 0) |
				      (function->fragment ? NODE_IS_COLD : 0) |
				      (plan_keeps(plan, i) ? NODE_ENDS_KEPT : 0);
		if (is_silent || function->fragment)
			VEC_PUSH(&graph->helpers, node);
		if (function->has_links)
			add_edges(graph, linker, target);
		if (function->has_indirect_tail)
			VEC_PUSH(&graph->edges, (struct link_edge){.from = node, .to = NO_INDEX});
	}
}

static void flag_ifuncs(struct link_graph *graph, const struct linker *linker, const struct plan_member *member)
{
	struct plan *plan = member->plan;
	AUTO_VEC index_vec implementations = {0};
	VEC_EACH(symbol, &plan->binary->symbols) {
		if (symbol->kind != SYMBOL_RESOLVER)
			continue;
		uint32_t resolver = binary_function_at(plan->binary, symbol->address);
		if (resolver != NO_INDEX && plan->functions[resolver].code)
			plan_ifunc_candidates(plan, symbol->address, &implementations);
	}
	VEC_EACH(function, &implementations)
		graph->traits[node_of(graph, linker, (struct target){member, *function})] |= NODE_IS_IFUNC;
}

static void spread_keeping(struct link_graph *graph)
{
	for (bool changed = true; changed;) {
		changed = false;
		VEC_EACH(edge, &graph->edges) {
			if (edge->to == NO_INDEX ||
			    !(graph->traits[edge->from] & ~graph->traits[edge->to] & NODE_ENDS_KEPT))
				continue;
			graph->traits[edge->to] |= NODE_ENDS_KEPT;
			changed = true;
		}
	}
}

void link_graph_init(struct link_graph *graph, const struct plan_member *members, size_t count)
{
	*graph = (struct link_graph){0};
	uint32_t nodes = 0;
	for (size_t i = 0; i < count; i++) {
		VEC_PUSH(&graph->first_nodes, nodes);
		nodes += (uint32_t)members[i].plan->binary->functions.count;
	}
	VEC_PUSH(&graph->first_nodes, nodes);
	graph->traits = NEW_ARRAY(uint8_t, (size_t)nodes + 1);

	struct linker linker = {.members = members, .count = count};
	for (size_t i = 0; i < count; i++) {
		add_functions(graph, &linker, &members[i]);
		flag_ifuncs(graph, &linker, &members[i]);
	}
	VEC_FREE(&linker.targets);
	spread_keeping(graph);
}

void link_graph_deinit(struct link_graph *graph)
{
	VEC_FREE(&graph->first_nodes);
	VEC_FREE(&graph->helpers);
	VEC_FREE(&graph->edges);
	free(graph->traits);
	*graph = (struct link_graph){0};
}
