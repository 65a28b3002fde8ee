// Typed growable arrays. A zeroed one is empty. Growing moves the items.
#pragma once

#include <string.h>

#include "base/memory.h"

#define VEC(type)                                                                                                      \
	struct {                                                                                                       \
		type *items;                                                                                           \
		size_t count, capacity;                                                                                \
	}

typedef VEC(uint32_t) index_vec;
typedef VEC(uint64_t) address_vec;
typedef VEC(char *) string_vec;

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size);
// Quick for items that are in order already.
void vec_sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *));

static inline void vec_remove(void *items, size_t *count, size_t index, size_t removed, size_t item_size)
{
	*count -= removed;
	if (removed && index < *count)
		memmove((char *)items + index * item_size, (char *)items + (index + removed) * item_size,
			(*count - index) * item_size);
}

#define VEC_ITEM_SIZE(vec) sizeof(__typeof__(*(vec)->items))

#define VEC_RESERVE(vec, needed)                                                                                       \
	((needed) > (vec)->capacity                                                                                    \
		 ? (void)((vec)->items = vec_grow((vec)->items, &(vec)->capacity, needed, VEC_ITEM_SIZE(vec)))         \
		 : (void)0)

#define VEC_PUSH(vec, ...)                                                                                             \
	(VEC_RESERVE(vec, (vec)->count + 1), (void)((vec)->items[(vec)->count] = __VA_ARGS__), (void)(vec)->count++)

// Appends zeroed items until there are at least `wanted`.
#define VEC_EXTEND_TO(vec, wanted)                                                                                     \
	do {                                                                                                           \
		size_t vec_wanted = (wanted);                                                                          \
		if (vec_wanted > (vec)->count) {                                                                       \
			VEC_RESERVE(vec, vec_wanted);                                                                  \
			memset((vec)->items + (vec)->count, 0, (vec_wanted - (vec)->count) * VEC_ITEM_SIZE(vec));      \
			(vec)->count = vec_wanted;                                                                     \
		}                                                                                                      \
	} while (0)

// The items from `index` on move up by one.
#define VEC_INSERT(vec, index, ...)                                                                                    \
	do {                                                                                                           \
		size_t vec_index = (index);                                                                            \
		VEC_RESERVE(vec, (vec)->count + 1);                                                                    \
		memmove((void *)((vec)->items + vec_index + 1), (void *)((vec)->items + vec_index),                    \
			((vec)->count++ - vec_index) * VEC_ITEM_SIZE(vec));                                            \
		(vec)->items[vec_index] = __VA_ARGS__;                                                                 \
	} while (0)

// Takes out `removed` items from `index` on, and keeps the rest in order.
#define VEC_REMOVE(vec, index, removed)                                                                                \
	vec_remove((void *)(vec)->items, &(vec)->count, index, removed, VEC_ITEM_SIZE(vec))

#define VEC_LAST(vec) ((vec)->items[(vec)->count - 1])
#define VEC_POP(vec) ((vec)->items[--(vec)->count])
#define VEC_EACH(item, vec)                                                                                            \
	for (__typeof__(*(vec)->items) *item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)
#define VEC_SORT(vec, compare) vec_sort((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec), compare)
#define VEC_FREE(vec) (free((vec)->items), (vec)->items = NULL, (void)((vec)->count = (vec)->capacity = 0))

#define VEC_BYTES(vec) ((vec)->count * VEC_ITEM_SIZE(vec))
// Replaces the items by those in allocated memory.
#define VEC_ADOPT(vec, memory, size)                                                                                   \
	(free((vec)->items), (vec)->items = (memory),                                                                  \
	 (void)((vec)->count = (vec)->capacity = (size) / VEC_ITEM_SIZE(vec)))

// For any vector: AUTO_VEC index_vec pending = {0};
#define AUTO_VEC AUTO_FREE

// The three-way comparison that qsort wants.
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

// The number of leading items of a sorted array whose `field` is at most `key`.
#define COUNT_UP_TO(array, length, field, key)                                                                         \
	({                                                                                                             \
		size_t search_low = 0, search_high = (length);                                                         \
		while (search_low < search_high) {                                                                     \
			size_t search_middle = search_low + (search_high - search_low) / 2;                            \
			if ((array)[search_middle].field <= (key))                                                     \
				search_low = search_middle + 1;                                                        \
			else                                                                                           \
				search_high = search_middle;                                                           \
		}                                                                                                      \
		search_low;                                                                                            \
	})

void strings_deinit(string_vec *strings);
// These two need the addresses to be in order. The first counts those that are lower.
size_t addresses_before(const address_vec *addresses, uint64_t address);
bool addresses_have(const address_vec *addresses, uint64_t address);

static inline int compare_u64(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}
