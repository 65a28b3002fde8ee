#include "features/locks/cycles.h"

enum {
	MAX_CYCLES = 1000
};

// A list of edges for each lock, by one of their ends.
struct lists {
	uint32_t *first, *next; // plus one
	uint32_t *lengths;
};

struct graph {
	const edge_vec *edges;
	struct lists out, in;
	bool *gone;        // locks that lie on no cycle
	uint32_t *arrival; // the edge by which the search reached each lock, plus one
};

static struct lists lists_create(const edge_vec *edges, size_t lock_count, bool by_held)
{
	struct lists lists = {NEW_ARRAY(uint32_t, lock_count), NEW_ARRAY(uint32_t, edges->count),
			      NEW_ARRAY(uint32_t, lock_count)};
	for (uint32_t i = (uint32_t)edges->count; i-- > 0;) {
		uint32_t lock = by_held ? edges->items[i].held : edges->items[i].taken;
		lists.next[i] = lists.first[lock];
		lists.first[lock] = i + 1;
		lists.lengths[lock]++;
	}
	return lists;
}

static void lists_destroy(struct lists lists)
{
	free(lists.first);
	free(lists.next);
	free(lists.lengths);
}

// A lock that nothing leads to, or from, is on no cycle. Removing those again and again usually leaves nothing.
static void prune(struct graph *graph, size_t lock_count)
{
	AUTO_VEC index_vec pending = {0};
	for (uint32_t lock = 0; lock < lock_count; lock++)
		VEC_PUSH(&pending, lock);
	while (pending.count) {
		uint32_t lock = VEC_POP(&pending);
		if (graph->gone[lock] || (graph->in.lengths[lock] && graph->out.lengths[lock]))
			continue;
		graph->gone[lock] = true;
		for (uint32_t at = graph->out.first[lock]; at; at = graph->out.next[at - 1])
			if (!--graph->in.lengths[graph->edges->items[at - 1].taken])
				VEC_PUSH(&pending, graph->edges->items[at - 1].taken);
		for (uint32_t at = graph->in.first[lock]; at; at = graph->in.next[at - 1])
			if (!--graph->out.lengths[graph->edges->items[at - 1].held])
				VEC_PUSH(&pending, graph->edges->items[at - 1].held);
	}
}

// Appends the edges of a shortest cycle through this one, last first.
static void search(struct graph *graph, uint32_t edge, index_vec *path)
{
	const struct order_edge *edges = graph->edges->items;
	AUTO_VEC index_vec reached = {0};
	VEC_PUSH(&reached, edges[edge].taken);
	graph->arrival[edges[edge].taken] = edge + 1;
	for (size_t i = 0; i < reached.count && !graph->arrival[edges[edge].held]; i++) {
		for (uint32_t at = graph->out.first[reached.items[i]]; at; at = graph->out.next[at - 1]) {
			uint32_t next = edges[at - 1].taken;
			if (graph->gone[next] || graph->arrival[next])
				continue;
			graph->arrival[next] = at;
			VEC_PUSH(&reached, next);
		}
	}
	for (uint32_t at = graph->arrival[edges[edge].held]; at;
	     at = at == edge + 1 ? 0 : graph->arrival[edges[at - 1].held])
		VEC_PUSH(path, at - 1);
	VEC_EACH(lock, &reached)
		graph->arrival[*lock] = 0;
}

void cycles_find(const edge_vec *edges, size_t lock_count, cycle_vec *cycles)
{
	AUTO_FREE bool *gone = NEW_ARRAY(bool, lock_count);
	AUTO_FREE bool *covered = NEW_ARRAY(bool, edges->count);
	AUTO_FREE uint32_t *arrival = NEW_ARRAY(uint32_t, lock_count);
	struct graph graph = {
		.edges = edges,
		.out = lists_create(edges, lock_count, true),
		.in = lists_create(edges, lock_count, false),
		.gone = gone,
		.arrival = arrival,
	};
	AUTO_VEC index_vec path = {0};
	prune(&graph, lock_count);
	for (uint32_t i = 0; i < edges->count && cycles->count < MAX_CYCLES; i++) {
		// Readers alone do not keep each other out.
		if (covered[i] || !edges->items[i].exclusive || gone[edges->items[i].held] ||
		    gone[edges->items[i].taken])
			continue;
		struct order_cycle cycle = {0};
		for (search(&graph, i, &path); path.count;) {
			covered[VEC_LAST(&path)] = true;
			VEC_PUSH(&cycle.edges, edges->items[VEC_POP(&path)]);
		}
		if (cycle.edges.count)
			VEC_PUSH(cycles, cycle);
	}
	lists_destroy(graph.out);
	lists_destroy(graph.in);
}

void cycles_deinit(cycle_vec *cycles)
{
	VEC_EACH(cycle, cycles)
		VEC_FREE(&cycle->edges);
	VEC_FREE(cycles);
}
