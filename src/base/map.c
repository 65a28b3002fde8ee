#include "base/map.h"

#include <string.h>
#include <xxhash.h>

#include "base/memory.h"

static void map_grow(struct map *map, size_t capacity)
{
	struct map old = *map;
	for (map->capacity = MAX(old.capacity * 2, 16); map->capacity < capacity;)
		map->capacity *= 2;
	map->slots = NEW_ARRAY(struct map_slot, map->capacity);
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].value_plus_one)
			*map_probe(map, old.slots[i].key) = old.slots[i];
	free(old.slots);
}

void map_reserve(struct map *map, size_t capacity)
{
	if (map->capacity < capacity)
		map_grow(map, capacity);
}

void map_put(struct map *map, uint64_t key, uint32_t value)
{
	if (map->count * 2 >= map->capacity)
		map_grow(map, 0);
	struct map_slot *slot = map_probe(map, key);
	map->count += !slot->value_plus_one;
	*slot = (struct map_slot){key, value + 1};
}

void map_remove(struct map *map, uint64_t key)
{
	if (map_get(map, key) == NO_INDEX)
		return;
	size_t hole = (size_t)(map_probe(map, key) - map->slots);
	map->slots[hole] = (struct map_slot){0};
	map->count--;
	// The rest of the cluster may have probed past the hole.
	size_t mask = map->capacity - 1;
	for (size_t at = (hole + 1) & mask; map->slots[at].value_plus_one; at = (at + 1) & mask) {
		struct map_slot moved = map->slots[at];
		map->slots[at] = (struct map_slot){0};
		*map_probe(map, moved.key) = moved;
	}
}

void map_clear(struct map *map)
{
	if (map->count)
		memset(map->slots, 0, map->capacity * sizeof(*map->slots));
	map->count = 0;
}

void map_deinit(struct map *map)
{
	free(map->slots);
	*map = (struct map){0};
}

uint64_t hash_string(const char *text)
{
	return XXH3_64bits(text, strlen(text));
}
