#include "index/sums.h"

#include "base/histogram.h"

enum {
	// A sparse map seldom needs a second look, which the processor could not have foreseen.
	FIRST_MAP_CAPACITY = 1 << 12
};

void sums_init(struct sums *sums)
{
	*sums = (struct sums){0};
	VEC_PUSH(&sums->nodes, (struct sum){.function = NO_INDEX, .parent = NO_INDEX});
	VEC_PUSH(&sums->details, (struct sum_detail){0});
	map_reserve(&sums->node_by_key, FIRST_MAP_CAPACITY);
}

void sums_deinit(struct sums *sums)
{
	VEC_FREE(&sums->nodes);
	VEC_FREE(&sums->details);
	map_deinit(&sums->node_by_key);
}

uint32_t sums_add_node(struct sums *sums, uint32_t parent, uint32_t function, bool recursive)
{
	uint32_t node = (uint32_t)sums->nodes.count;
	map_put(&sums->node_by_key, (uint64_t)parent << 32 | function, node);
	VEC_PUSH(&sums->nodes, (struct sum){.function = function, .parent = parent});
	VEC_PUSH(&sums->details, (struct sum_detail){.recursive = recursive});
	return node;
}

static bool is_on_path(const struct sums *sums, uint32_t node, uint32_t function)
{
	while (node && sums->nodes.items[node].function != function)
		node = sums->nodes.items[node].parent;
	return node != 0;
}

static uint32_t add_frames(struct sums *sums, uint32_t node, const uint32_t *functions, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t known = sums->nodes.count;
		uint32_t parent = node;
		node = sums_child(sums, parent, functions[i], false);
		if (node >= known)
			sums->details.items[node].recursive = is_on_path(sums, parent, functions[i]);
	}
	return node;
}

uint32_t sums_add_call(struct sums *sums, const struct trace *trace, const struct call *call)
{
	uint32_t caller = call->tag + 1;
	uint32_t inlined[MAX_INLINE_DEPTH];
	size_t count = places_between(trace, sums->nodes.items[caller].function, call->function, inlined);
	uint32_t node = sums_child(sums, add_frames(sums, caller, inlined, count), call->function, call->recursive);
	map_put(&sums->node_by_key, (uint64_t)caller << 32 | call->function, node);
	return node;
}

uint32_t sums_add_sample(struct sums *sums, const struct cpu_sample *sample)
{
	uint32_t node = add_frames(sums, sample->tag + 1, sample->frames, sample->frame_count);
	if (sample->function != NO_INDEX)
		sums->details.items[node].cpu_ns += sample->ns;
	return node;
}

// Returns the node that has been added to. `parent` is in these sums, and NO_INDEX for the root.
static uint32_t add_figures(struct sums *sums, uint32_t parent, const struct sum *node, const struct sum_detail *detail)
{
	uint32_t place = parent == NO_INDEX ? 0 : sums_child(sums, parent, node->function, detail->recursive);
	struct sum *sum = &sums->nodes.items[place];
	struct sum_detail *sum_detail = &sums->details.items[place];
	sum->calls += node->calls;
	sum->total_ns += node->total_ns;
	sum->self_ns += node->self_ns;
	sum_detail->cpu_ns += detail->cpu_ns;
	sum_detail->dropped_ns += detail->dropped_ns;
	sum_detail->dropped_cpu_ns += detail->dropped_cpu_ns;
	sum_detail->cuts += detail->cuts;
	sum_detail->survivals += detail->survivals;
	return place;
}

void sums_add_all(struct sums *sums, const struct sums *more)
{
	AUTO_FREE uint32_t *places = NEW_ARRAY(uint32_t, more->nodes.count);
	for (size_t i = 0; i < more->nodes.count; i++) {
		const struct sum *node = &more->nodes.items[i];
		places[i] = add_figures(sums, i ? places[node->parent] : NO_INDEX, node, &more->details.items[i]);
	}
}

struct sum_weight *sums_weigh(const struct sums *sums)
{
	struct sum_weight *weights = NEW_ARRAY(struct sum_weight, sums->nodes.count);
	const struct sum_detail *details = sums->details.items;
	for (size_t i = sums->nodes.count; i-- > 0;) {
		const struct sum *node = &sums->nodes.items[i];
		weights[i].ns += node->self_ns + details[i].dropped_ns;
		weights[i].cpu_ns += details[i].cpu_ns + details[i].dropped_cpu_ns;
		if (!i)
			break;
		weights[node->parent].ns += weights[i].ns;
		weights[node->parent].cpu_ns += weights[i].cpu_ns;
	}
	for (size_t i = 1; i < sums->nodes.count; i++) {
		uint32_t parent = sums->nodes.items[i].parent;
		weights[i].is_partial = weights[parent].is_partial || details[i].survivals < details[parent].cuts;
	}
	return weights;
}

static uint64_t larger_weight(const struct sum_weight *weight)
{
	return MIN(MAX(weight->ns, weight->cpu_ns), INT64_MAX / 2);
}

// The least weight with which so many nodes at most are left.
static uint64_t find_least_weight(const struct sum_weight *weights, size_t count, size_t most)
{
	AUTO(histogram_deinit) struct histogram spread = {0};
	for (size_t i = 0; i < count; i++)
		histogram_add(&spread, larger_weight(&weights[i]), 1);
	uint64_t heaviest_left_out = histogram_value_at(&spread, count - most);
	return histogram_bucket_start(histogram_bucket(heaviest_left_out) + 1);
}

bool sums_prune(struct sums *sums, size_t most)
{
	size_t count = sums->nodes.count;
	if (count <= most)
		return false;
	AUTO_FREE struct sum_weight *weights = sums_weigh(sums);
	uint64_t least = find_least_weight(weights, count, most);
	AUTO(sums_deinit) struct sums old = *sums;
	AUTO_FREE uint32_t *places = NEW_ARRAY(uint32_t, count);
	AUTO_FREE bool *is_cut = NEW_ARRAY(bool, most + 1);
	sums_init(sums);
	add_figures(sums, NO_INDEX, old.nodes.items, old.details.items);
	for (size_t i = 1; i < count; i++) {
		uint32_t parent = places[old.nodes.items[i].parent];
		bool stays = parent != NO_INDEX && larger_weight(&weights[i]) >= least && sums->nodes.count <= most;
		places[i] = stays ? add_figures(sums, parent, &old.nodes.items[i], &old.details.items[i]) : NO_INDEX;
		if (stays || parent == NO_INDEX)
			continue;
		is_cut[parent] = true;
		sums->details.items[parent].dropped_ns += weights[i].ns;
		sums->details.items[parent].dropped_cpu_ns += weights[i].cpu_ns;
	}
	for (size_t i = 0; i < sums->nodes.count; i++) {
		sums->details.items[i].cuts += is_cut[i];
		sums->details.items[i].survivals += i && is_cut[sums->nodes.items[i].parent];
	}
	return true;
}

void sums_encode(const struct sums *sums, byte_vec *out)
{
	for (uint32_t i = 0; i < sums->nodes.count; i++) {
		const struct sum *node = &sums->nodes.items[i];
		const struct sum_detail *detail = &sums->details.items[i];
		const uint64_t figures[] = {
			i - node->parent,       node->function, detail->recursive, node->calls,
			node->total_ns,         node->self_ns,  detail->cpu_ns,    detail->dropped_ns,
			detail->dropped_cpu_ns, detail->cuts,   detail->survivals,
		};
		for (size_t j = 0; j < ARRAY_SIZE(figures); j++)
			bytes_uleb(out, figures[j]);
	}
}

void sums_decode(struct sums *sums, struct cursor in)
{
	AUTO_VEC index_vec places = {0};
	while (cursor_left(&in)) {
		size_t distance = cursor_uleb(&in);
		struct sum node = {.function = (uint32_t)cursor_uleb(&in)};
		struct sum_detail detail = {.recursive = cursor_uleb(&in)};
		node.calls = cursor_uleb(&in);
		node.total_ns = cursor_uleb(&in);
		node.self_ns = cursor_uleb(&in);
		detail.cpu_ns = cursor_uleb(&in);
		detail.dropped_ns = cursor_uleb(&in);
		detail.dropped_cpu_ns = cursor_uleb(&in);
		detail.cuts = (uint32_t)cursor_uleb(&in);
		detail.survivals = (uint32_t)cursor_uleb(&in);
		uint32_t parent = places.count ? places.items[places.count - distance] : NO_INDEX;
		uint32_t place = add_figures(sums, parent, &node, &detail);
		VEC_PUSH(&places, place);
	}
}

void edges_deinit(struct edges *edges)
{
	VEC_FREE(&edges->all);
	map_deinit(&edges->edge_by_key);
}

void edges_add(struct edges *edges, const struct edge *edge)
{
	uint64_t key = (uint64_t)edge->callee << 32 | edge->caller;
	uint32_t place = map_get(&edges->edge_by_key, key);
	if (place == NO_INDEX) {
		map_put(&edges->edge_by_key, key, (uint32_t)edges->all.count);
		VEC_PUSH(&edges->all, *edge);
		return;
	}
	struct edge *sum = &edges->all.items[place];
	sum->calls += edge->calls;
	sum->total_ns += edge->total_ns;
	sum->self_ns += edge->self_ns;
	sum->cpu_ns += edge->cpu_ns;
}

void edges_add_sums(struct edges *edges, const struct sums *sums)
{
	AUTO_FREE struct sum_weight *weights = sums_weigh(sums);
	for (size_t i = 1; i < sums->nodes.count; i++) {
		const struct sum *node = &sums->nodes.items[i];
		bool recursive = sums->details.items[i].recursive;
		edges_add(edges, &(struct edge){
					 .callee = node->function,
					 .caller = sums->nodes.items[node->parent].function,
					 .calls = node->calls,
					 .total_ns = recursive ? 0 : node->total_ns,
					 .self_ns = node->self_ns,
					 .cpu_ns = recursive ? 0 : weights[i].cpu_ns,
				 });
	}
}
