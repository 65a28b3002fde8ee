// Things that can be found by a number. A zeroed one is empty, and it owns none of them.
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct registry_entry {
	uint64_t key;
	void *item;
};

struct registry {
	VEC(struct registry_entry) entries;
	struct map index_by_key;
};

void registry_deinit(struct registry *registry);
// Or NULL.
void *registry_find(const struct registry *registry, uint64_t key);
// In place of any other with that key.
void registry_put(struct registry *registry, uint64_t key, void *item);
// Does nothing if another has taken its place.
void registry_remove(struct registry *registry, uint64_t key, const void *item);
