#include "features/inlined/regions.h"

#include "probes/store.h"

enum {
	MOST_CANDIDATES = 16
};

static void add_edge(struct flow_graph *graph, uint32_t from, uint32_t to)
{
	if (to == NO_INDEX)
		return;
	VEC_PUSH(&graph->successors[from], to);
	VEC_PUSH(&graph->predecessors[to], from);
}

// Marks all that the edges lead to from what is marked already, but never `barred`.
static void spread(const struct flow_graph *graph, const index_vec *edges, bool *marks, uint32_t barred)
{
	AUTO_VEC index_vec pending = {0};
	for (uint32_t i = 0; i < graph->count; i++)
		if (marks[i] && i != barred)
			VEC_PUSH(&pending, i);
	while (pending.count) {
		const index_vec *others = &edges[VEC_POP(&pending)];
		VEC_EACH(other, others) {
			if (marks[*other] || *other == barred)
				continue;
			marks[*other] = true;
			VEC_PUSH(&pending, *other);
		}
	}
}

void flow_graph_init(struct flow_graph *graph, struct plan *plan, uint32_t function, const struct code *code)
{
	*graph = (struct flow_graph){
		.instructions = code->instructions,
		.count = code->instruction_count,
		.successors = NEW_ARRAY(index_vec, code->instruction_count),
		.predecessors = NEW_ARRAY(index_vec, code->instruction_count),
		.is_reached = NEW_ARRAY(bool, code->instruction_count + 1),
	};
	uint64_t address = plan->binary->functions.items[function].address;
	const uint8_t *bytes = binary_at(plan->binary, address).at;
	plan_unpack_bitmaps(plan);
	AUTO_VEC index_vec cases = {0};
	for (uint32_t i = 0; i < graph->count; i++)
		if (bitmap_has(&plan->landmarks.cases, address + graph->instructions[i].offset))
			VEC_PUSH(&cases, i);
	for (uint32_t i = 0; i < graph->count; i++) {
		const struct instruction *at = &graph->instructions[i];
		if (instruction_continues(at))
			add_edge(graph, i, instruction_find(graph->instructions, graph->count, instruction_end(at)));
		if (instruction_branches(at))
			add_edge(graph, i,
				 instruction_find(graph->instructions, graph->count,
						  instruction_target(at, bytes, address) - address));
		for (size_t j = 0; at->kind == KIND_JUMP_INDIRECT && j < cases.count; j++)
			add_edge(graph, i, cases.items[j]);
	}
	graph->is_reached[0] = true;
	spread(graph, graph->successors, graph->is_reached, NO_INDEX);
}

void flow_graph_deinit(struct flow_graph *graph)
{
	for (uint32_t i = 0; i < graph->count; i++) {
		VEC_FREE(&graph->successors[i]);
		VEC_FREE(&graph->predecessors[i]);
	}
	free(graph->successors);
	free(graph->predecessors);
	free(graph->is_reached);
}

// Flags the copy's instructions that can be reached only by way of `entry`. Returns how many there are, or 0 if those
// that are left are more than a little arithmetic that was moved ahead.
static uint32_t find_core(const struct flow_graph *graph, const bool *is_copy, uint32_t entry, bool *is_core)
{
	AUTO_FREE bool *avoids = NEW_ARRAY(bool, graph->count);
	avoids[0] = entry != 0;
	spread(graph, graph->successors, avoids, entry);
	uint32_t core = 0, strays = 0;
	for (uint32_t i = 0; i < graph->count; i++) {
		is_core[i] = is_copy[i] && graph->is_reached[i] && !avoids[i];
		core += is_core[i];
		if (is_copy[i] && avoids[i] && graph->instructions[i].kind > KIND_PADDING)
			return 0;
		strays += is_copy[i] && avoids[i];
	}
	return strays > core ? 0 : core;
}

static bool is_entered_from_outside(const struct flow_graph *graph, const bool *is_copy, uint32_t index)
{
	VEC_EACH(before, &graph->predecessors[index])
		if (!is_copy[*before])
			return true;
	return index == 0;
}

// Of the instructions that could do, the last is the least likely to have been moved out of the caller's loop.
static uint32_t choose_entry(const struct flow_graph *graph, const bool *is_copy, uint32_t stated, bool *is_core)
{
	if (stated != NO_INDEX)
		return find_core(graph, is_copy, stated, is_core) ? stated : NO_INDEX;
	uint32_t best = NO_INDEX, best_count = 0, candidates = 0;
	for (uint32_t i = 0; i < graph->count && candidates < MOST_CANDIDATES; i++) {
		if (!is_copy[i] || !graph->is_reached[i] || !is_entered_from_outside(graph, is_copy, i))
			continue;
		candidates++;
		uint32_t count = find_core(graph, is_copy, i, is_core);
		if (count && (!best_count || count < best_count)) {
			best = i;
			best_count = count;
		}
	}
	return best != NO_INDEX && find_core(graph, is_copy, best, is_core) ? best : NO_INDEX;
}

// If the copy loops back to its entry, a call begins on the way there. Returns false if there are several ways.
static bool place_beginning(struct region *region, const struct flow_graph *graph, const bool *is_copy,
			    const bool *is_inside)
{
	uint32_t entry = region->entry, ways = 0;
	bool loops = false, is_fallen_into = false;
	VEC_EACH(before, &graph->predecessors[entry]) {
		bool is_own =
			is_inside[*before] && is_copy[*before] && instruction_branches(&graph->instructions[*before]);
		loops |= is_own;
		ways += !is_own && graph->is_reached[*before];
		is_fallen_into |= !is_own && *before + 1 == entry && graph->instructions[*before].kind <= KIND_PADDING;
	}
	region->begins_after = loops;
	region->entry -= loops;
	return !loops || (ways == 1 && is_fallen_into);
}

static void add_exit(struct region *region, uint32_t index)
{
	VEC_EACH(known, &region->exits)
		if (*known == index)
			return;
	VEC_PUSH(&region->exits, index);
}

bool region_find(struct region *region, const struct flow_graph *graph, const bool *is_copy, uint32_t stated_entry)
{
	AUTO_FREE bool *is_inside = NEW_ARRAY(bool, graph->count);
	uint32_t entry = choose_entry(graph, is_copy, stated_entry, is_inside);
	*region = (struct region){.entry = entry};
	if (entry == NO_INDEX)
		return false;
	// The caller's instructions count too, where more of the copy may follow them.
	spread(graph, graph->predecessors, is_inside, entry);
	is_inside[entry] = true;
	if (!place_beginning(region, graph, is_copy, is_inside))
		return false;
	for (uint32_t i = 0; i < graph->count; i++) {
		if (!is_inside[i] || !graph->is_reached[i])
			continue;
		uint8_t kind = graph->instructions[i].kind;
		if (!graph->successors[i].count && kind >= KIND_JUMP && kind <= KIND_RETURN)
			add_exit(region, i);
		VEC_EACH(next, &graph->successors[i])
			if (!is_inside[*next] || (*next == entry && !region->begins_after))
				add_exit(region, *next);
	}
	return true;
}
