// Numbers each distinct string of bytes. Strings with the same 64-bit hash count as one. A zeroed table is empty.
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct string_table {
	string_vec texts; // each has a NUL after its bytes
	index_vec sizes;
	struct map number_by_hash;
};

uint32_t string_table_add_bytes(struct string_table *table, const void *bytes, size_t size);
uint32_t string_table_add(struct string_table *table, const char *text);
// The same, and frees the text.
uint32_t string_table_take(struct string_table *table, char *text);
void string_table_deinit(struct string_table *table);
