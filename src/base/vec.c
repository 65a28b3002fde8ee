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
