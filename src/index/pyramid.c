#include "index/pyramid.h"

struct tile tile_store(struct store *store, const struct bars *bars, uint64_t first_ns, uint64_t last_ns)
{
	AUTO_VEC byte_vec bytes = {0};
	bars_encode(bars, &bytes);
	return (struct tile){
		.first_ns = first_ns,
		.last_ns = last_ns,
		.grain_ns = bars->grain_ns,
		.blob = STORE_PUT_VEC(store, &bytes),
	};
}

static void add_at_level(struct pyramid *pyramid, size_t height, struct tile tile, const struct bars *bars)
{
	VEC_EXTEND_TO(&pyramid->levels, height + 1);
	struct pyramid_level *level = &pyramid->levels.items[height];
	struct tile *parent = &level->parent;
	if (!level->count)
		*parent = (struct tile){.first_ns = UINT64_MAX, .first_leaf = tile.first_leaf};
	parent->first_ns = MIN(parent->first_ns, tile.first_ns);
	parent->last_ns = MAX(parent->last_ns, tile.last_ns);
	parent->leaf_count += tile.leaf_count;
	parent->children[level->count++] = (uint32_t)pyramid->tiles->count;
	VEC_PUSH(pyramid->tiles, tile);
	bars_add_all(&level->bars, bars);
	if (level->count < TILE_CHILDREN)
		return;

	struct tile whole = *parent;
	AUTO(bars_deinit) struct bars coarse = level->bars;
	*level = (struct pyramid_level){0};
	uint64_t length_ns = whole.last_ns - MIN(whole.first_ns, whole.last_ns);
	bars_fit(&coarse, MAX(length_ns / TILE_GRAINS, coarse.grain_ns), MOST_TILE_BARS);
	struct tile stored = tile_store(pyramid->store, &coarse, whole.first_ns, whole.last_ns);
	whole.grain_ns = stored.grain_ns;
	whole.blob = stored.blob;
	for (size_t i = 0; i < TILE_CHILDREN; i++)
		pyramid->tiles->items[whole.children[i]].has_parent = true;
	add_at_level(pyramid, height + 1, whole, &coarse);
}

void pyramid_add(struct pyramid *pyramid, struct tile leaf, const struct bars *bars)
{
	leaf.first_leaf = pyramid->leaf_count++;
	leaf.leaf_count = 1;
	add_at_level(pyramid, 0, leaf, bars);
}

void pyramid_deinit(struct pyramid *pyramid)
{
	VEC_EACH(level, &pyramid->levels)
		bars_deinit(&level->bars);
	VEC_FREE(&pyramid->levels);
}

index_vec tiles_choose(const tile_vec *tiles, uint64_t from_ns, uint64_t to_ns, uint64_t grain_ns)
{
	index_vec chosen = {0};
	AUTO_VEC index_vec pending = {0};
	for (size_t i = tiles->count; i-- > 0;)
		if (!tiles->items[i].has_parent)
			VEC_PUSH(&pending, (uint32_t)i);
	while (pending.count) {
		uint32_t number = VEC_POP(&pending);
		const struct tile *tile = &tiles->items[number];
		if (tile->first_ns > to_ns || tile->last_ns < from_ns)
			continue;
		if (tile->grain_ns <= grain_ns || tile->leaf_count == 1) {
			VEC_PUSH(&chosen, number);
			continue;
		}
		for (size_t i = TILE_CHILDREN; i-- > 0;)
			VEC_PUSH(&pending, tile->children[i]);
	}
	return chosen;
}

void tile_read(struct store *store, const struct tile *tile, uint64_t from_ns, uint64_t to_ns, struct bars *bars)
{
	AUTO_VEC byte_vec buffer = {0};
	bars_decode(bars, store_get(store, tile->blob, &buffer), from_ns, to_ns);
}
