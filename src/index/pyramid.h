// Levels of detail for a timeline. A tile holds some bars, and each eight tiles have a coarser one over them, so any
// window can be drawn from a few.
#pragma once

#include "index/bars.h"
#include "index/store.h"

enum {
	TILE_CHILDREN = 8,
	// A tile's grain is usually this part of its length.
	TILE_GRAINS = 1024,
	MOST_TILE_BARS = 1 << 16,
};

struct tile {
	uint64_t first_ns, last_ns, grain_ns;
	uint32_t blob;
	uint32_t first_leaf, leaf_count;
	uint32_t children[TILE_CHILDREN]; // unless it is a leaf
	bool has_parent;
};

typedef VEC(struct tile) tile_vec;

// The tiles at one level that have none over them yet.
struct pyramid_level {
	struct bars bars;
	struct tile parent;
	size_t count;
};

// It starts with the first two fields. Several may share those.
struct pyramid {
	struct store *store;
	tile_vec *tiles;
	VEC(struct pyramid_level) levels;
	uint32_t leaf_count;
};

// Writes the bars as a tile. Any thread may call this.
struct tile tile_store(struct store *store, const struct bars *bars, uint64_t first_ns, uint64_t last_ns);
// The leaf is a tile of these bars.
void pyramid_add(struct pyramid *pyramid, struct tile leaf, const struct bars *bars);
// The tiles stay.
void pyramid_deinit(struct pyramid *pyramid);

// The coarsest tiles that touch the window and have at most this grain, and the leaves where none has.
index_vec tiles_choose(const tile_vec *tiles, uint64_t from_ns, uint64_t to_ns, uint64_t grain_ns);
void tile_read(struct store *store, const struct tile *tile, uint64_t from_ns, uint64_t to_ns, struct bars *bars);
