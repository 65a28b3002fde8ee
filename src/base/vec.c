#include "base/vec.h"

void *vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	*capacity = MAX(needed, MAX(*capacity * 2, 4));
	return must_realloc(items, *capacity, item_size);
}

void strings_deinit(string_vec *strings)
{
	VEC_EACH(string, strings)
		free(*string);
	VEC_FREE(strings);
}

void vec_sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *))
{
	const char *bytes = items;
	size_t sorted = 1;
	while (sorted < count && compare(bytes + (sorted - 1) * item_size, bytes + sorted * item_size) <= 0)
		sorted++;
	if (sorted < count)
		qsort(items, count, item_size, compare);
}

size_t addresses_before(const address_vec *addresses, uint64_t address)
{
	size_t low = 0;
	for (size_t high = addresses->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (addresses->items[middle] < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool addresses_have(const address_vec *addresses, uint64_t address)
{
	size_t index = addresses_before(addresses, address);
	return index < addresses->count && addresses->items[index] == address;
}
