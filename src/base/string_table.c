#include "base/string_table.h"

#include <xxhash.h>

uint32_t string_table_add_bytes(struct string_table *table, const void *bytes, size_t size)
{
	if (!size)
		bytes = "";
	uint64_t hash = XXH3_64bits(bytes, size);
	uint32_t number = map_get(&table->number_by_hash, hash);
	if (number != NO_INDEX)
		return number;
	number = (uint32_t)table->texts.count;
	map_put(&table->number_by_hash, hash, number);
	char *copy = must_calloc(size + 1, 1);
	memcpy(copy, bytes, size);
	VEC_PUSH(&table->texts, copy);
	VEC_PUSH(&table->sizes, (uint32_t)size);
	return number;
}

uint32_t string_table_add(struct string_table *table, const char *text)
{
	return string_table_add_bytes(table, text, strlen(text));
}

uint32_t string_table_take(struct string_table *table, char *text)
{
	uint32_t number = string_table_add(table, text);
	free(text);
	return number;
}

void string_table_deinit(struct string_table *table)
{
	strings_deinit(&table->texts);
	VEC_FREE(&table->sizes);
	map_deinit(&table->number_by_hash);
}
