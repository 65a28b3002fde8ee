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
