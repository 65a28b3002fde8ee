#include "features/samples/registry.h"

void registry_deinit(struct registry *registry)
{
	VEC_FREE(&registry->entries);
	map_deinit(&registry->index_by_key);
}

void *registry_find(const struct registry *registry, uint64_t key)
{
	uint32_t index = map_get(&registry->index_by_key, key);
	return index == NO_INDEX ? NULL : registry->entries.items[index].item;
}

void registry_put(struct registry *registry, uint64_t key, void *item)
{
	uint32_t index = map_get(&registry->index_by_key, key);
	if (index != NO_INDEX) {
		registry->entries.items[index].item = item;
		return;
	}
	map_put(&registry->index_by_key, key, (uint32_t)registry->entries.count);
	VEC_PUSH(&registry->entries, (struct registry_entry){.key = key, .item = item});
}

void registry_remove(struct registry *registry, uint64_t key, const void *item)
{
	uint32_t index = map_get(&registry->index_by_key, key);
	if (index == NO_INDEX || registry->entries.items[index].item != item)
		return;
	struct registry_entry last = VEC_POP(&registry->entries);
	registry->entries.items[index] = last;
	map_put(&registry->index_by_key, last.key, index);
	map_remove(&registry->index_by_key, key);
}
