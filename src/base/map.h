// A hash map from 64-bit keys to indexes. A zeroed one is empty.
#pragma once

#include "base/util.h"

struct map_slot {
	uint64_t key;
	uint32_t value_plus_one;
};

struct map {
	struct map_slot *slots;
	size_t count, capacity;
};

static inline uint64_t hash_u64(uint64_t key)
{
	return (key * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
}

// Where the key most likely is. This and the next need a capacity.
static inline struct map_slot *map_first_slot(const struct map *map, uint64_t key)
{
	return &map->slots[hash_u64(key ^ (key >> 32)) & (map->capacity - 1)];
}

// The key's slot, or the empty one that it would take.
static inline struct map_slot *map_probe(const struct map *map, uint64_t key)
{
	size_t mask = map->capacity - 1;
	size_t at = (size_t)(map_first_slot(map, key) - map->slots);
	while (map->slots[at].key != key && map->slots[at].value_plus_one)
		at = (at + 1) & mask;
	return &map->slots[at];
}

// Returns NO_INDEX for a missing key.
static inline uint32_t map_get(const struct map *map, uint64_t key)
{
	return map->capacity ? map_probe(map, key)->value_plus_one - 1 : NO_INDEX;
}

// A sparse map has few collisions.
void map_reserve(struct map *map, size_t capacity);
void map_put(struct map *map, uint64_t key, uint32_t value);
void map_remove(struct map *map, uint64_t key);
void map_clear(struct map *map);
void map_deinit(struct map *map);

uint64_t hash_string(const char *text);
