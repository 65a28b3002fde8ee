// Sorts millions of items several times as fast as qsort, on all cores.
#pragma once

#include "base/vec.h"

// Each item begins with a uint64_t, and `compare` orders by that first. An item is at most 32 bytes.
void sort_by_key(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

#define VEC_SORT_BY_KEY(vec, compare) sort_by_key((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec), compare)
