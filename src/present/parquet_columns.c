// The numbers of fields and of constants are those of the format's parquet.thrift.
#include "present/parquet_columns.h"

#include <zstd.h>

#include "base/map.h"
#include "present/escape.h"

enum {
	TYPE_BOOLEAN = 0,
	TYPE_INT64 = 2,
	TYPE_BYTE_ARRAY = 6,

	CONVERTED_UTF8 = 0,
	CONVERTED_LIST = 3,
	CONVERTED_TIMESTAMP_MICROS = 10,

	REQUIRED = 0,
	OPTIONAL = 1,
	REPEATED = 2,

	ENCODING_PLAIN = 0,
	ENCODING_RLE = 3,
	ENCODING_DELTA = 5,
	ENCODING_DICTIONARY = 8,

	PAGE_DATA = 0,
	PAGE_DICTIONARY = 2,
	CODEC_ZSTD = 6,
};

enum {
	DELTA_BLOCK = 128,
	DELTA_MINIBLOCK = 32,
	COMPRESSION_LEVEL = 1,
};

// A list's levels of definition.
enum {
	LIST_IS_EMPTY,
	ITEM_IS_NULL,
	ITEM_IS_THERE,
};

static const char *const LIST_PATH[] = {"list", "element"};

void parquet_column_deinit(struct parquet_column *column)
{
	VEC_FREE(&column->items);
	VEC_FREE(&column->pages);
	VEC_FREE(&column->present);
	VEC_FREE(&column->numbers);
	VEC_FREE(&column->page);
}

static unsigned width_of(uint64_t bits)
{
	return bits ? 64 - (unsigned)__builtin_clzll(bits) : 0;
}

// The lowest bit first, and then zeros up to a multiple of eight numbers.
static void pack_bits(byte_vec *out, const uint64_t *numbers, size_t count, unsigned width)
{
	size_t size = (count + 7) / 8 * width;
	VEC_RESERVE(out, out->count + size + sizeof(uint64_t));
	uint8_t *at = out->items + out->count;
	uint8_t *end = at + size;
	uint64_t word = 0;
	unsigned used = 0;
	for (size_t i = 0; width && i < count; i++) {
		word |= numbers[i] << used;
		used += width;
		if (used < 64)
			continue;
		memcpy(at, &word, sizeof(word));
		at += sizeof(word);
		used -= 64;
		word = used ? numbers[i] >> (width - used) : 0;
	}
	for (; at < end; word >>= 8)
		*at++ = (uint8_t)word;
	out->count += size;
}

static bool are_all_equal(const uint64_t *numbers, size_t count)
{
	return count < 2 || !memcmp(numbers, numbers + 1, (count - 1) * sizeof(*numbers));
}

static void put_run(byte_vec *out, uint64_t number, size_t count, unsigned width)
{
	bytes_uleb(out, count << 1);
	bytes_append(out, &number, (width + 7) / 8);
}

// One run, or else all packed: the compression finds the other runs.
static void put_hybrid(byte_vec *out, const address_vec *numbers, unsigned width)
{
	if (are_all_equal(numbers->items, numbers->count))
		return put_run(out, numbers->items[0], numbers->count, width);
	bytes_uleb(out, (numbers->count + 7) / 8 << 1 | 1);
	pack_bits(out, numbers->items, numbers->count, width);
}

static size_t begin_sized(byte_vec *out)
{
	bytes_append(out, &(uint32_t){0}, sizeof(uint32_t));
	return out->count;
}

static void end_sized(byte_vec *out, size_t start)
{
	memcpy(out->items + start - sizeof(uint32_t), &(uint32_t){(uint32_t)(out->count - start)}, sizeof(uint32_t));
}

static void put_levels(byte_vec *out, const address_vec *levels, unsigned width)
{
	size_t start = begin_sized(out);
	put_hybrid(out, levels, width);
	end_sized(out, start);
}

static void put_even_levels(byte_vec *out, uint64_t level, size_t count)
{
	size_t start = begin_sized(out);
	put_run(out, level, count, 1);
	end_sized(out, start);
}

static void put_delta_block(byte_vec *out, const uint64_t *before, size_t count)
{
	uint64_t deltas[DELTA_BLOCK] = {0};
	int64_t least = INT64_MAX;
	for (size_t i = 0; i < count; i++) {
		deltas[i] = before[i + 1] - before[i];
		least = MIN(least, (int64_t)deltas[i]);
	}
	uint64_t bits[DELTA_BLOCK / DELTA_MINIBLOCK] = {0};
	for (size_t i = 0; i < count; i++) {
		deltas[i] -= (uint64_t)least;
		bits[i / DELTA_MINIBLOCK] |= deltas[i];
	}
	bytes_uleb(out, zigzag(least));
	for (size_t i = 0; i < ARRAY_SIZE(bits); i++)
		VEC_PUSH(out, (uint8_t)width_of(bits[i]));
	for (size_t i = 0; i * DELTA_MINIBLOCK < count; i++)
		pack_bits(out, deltas + i * DELTA_MINIBLOCK, DELTA_MINIBLOCK, width_of(bits[i]));
}

static void put_integers(struct parquet_column *column, const uint64_t *values, size_t count)
{
	byte_vec *out = &column->page;
	int64_t least = INT64_MAX;
	int64_t most = INT64_MIN;
	for (size_t i = 0; i < count; i++) {
		least = MIN(least, (int64_t)values[i]);
		most = MAX(most, (int64_t)values[i]);
	}
	column->least = least;
	column->most = most;
	column->encoding = ENCODING_DELTA;
	bytes_uleb(out, DELTA_BLOCK);
	bytes_uleb(out, DELTA_BLOCK / DELTA_MINIBLOCK);
	bytes_uleb(out, count);
	bytes_uleb(out, zigzag((int64_t)values[0]));
	for (size_t i = 0; i + 1 < count; i += DELTA_BLOCK)
		put_delta_block(out, values + i, MIN(DELTA_BLOCK, count - 1 - i));
}

static void add_page(struct parquet_column *column, const byte_vec *plain, unsigned type, size_t values)
{
	size_t room = ZSTD_compressBound(plain->count);
	AUTO_FREE void *packed = must_realloc(NULL, room, 1);
	size_t size = ZSTD_compress(packed, room, plain->items, plain->count, COMPRESSION_LEVEL);
	// With so much room it fails only for lack of memory.
	if (ZSTD_isError(size))
		out_of_memory();
	size_t start = column->pages.count;
	struct thrift header = {.out = &column->pages};
	thrift_open(&header, 0);
	thrift_i32(&header, 1, (int32_t)type);
	thrift_i32(&header, 2, (int32_t)plain->count);
	thrift_i32(&header, 3, (int32_t)size);
	thrift_open(&header, type == PAGE_DATA ? 5 : 7);
	thrift_i32(&header, 1, (int32_t)values);
	thrift_i32(&header, 2, type == PAGE_DATA ? (int32_t)column->encoding : ENCODING_PLAIN);
	if (type == PAGE_DATA) {
		thrift_i32(&header, 3, ENCODING_RLE);
		thrift_i32(&header, 4, ENCODING_RLE);
	}
	thrift_close(&header);
	thrift_close(&header);
	column->plain_size += column->pages.count - start + plain->count;
	bytes_append(&column->pages, packed, size);
}

// Adds the dictionary's page, and the texts' numbers to the page in hand.
static void put_texts(struct parquet_column *column, const uint64_t *texts, size_t count)
{
	AUTO(map_deinit) struct map number_by_address = {0};
	AUTO_VEC byte_vec dictionary = {0};
	size_t distinct = are_all_equal(texts, count) ? 1 : count;
	VEC_RESERVE(&column->numbers, distinct);
	column->numbers.count = distinct;
	for (size_t i = 0; i < distinct; i++) {
		uint32_t number = map_get(&number_by_address, texts[i]);
		if (UNLIKELY(number == NO_INDEX)) {
			number = (uint32_t)number_by_address.count;
			map_put(&number_by_address, texts[i], number);
			size_t start = begin_sized(&dictionary);
			escape_append_utf8(&dictionary, (const char *)texts[i]);
			end_sized(&dictionary, start);
		}
		column->numbers.items[i] = number;
	}
	add_page(column, &dictionary, PAGE_DICTIONARY, number_by_address.count);
	column->dictionary_size = column->pages.count;
	column->encoding = ENCODING_DICTIONARY;
	// Whole bytes compress better.
	unsigned width = (unsigned)align_up(width_of(number_by_address.count), 8);
	VEC_PUSH(&column->page, (uint8_t)width);
	if (distinct == 1)
		put_run(&column->page, 0, count, width);
	else
		put_hybrid(&column->page, &column->numbers, width);
}

// These two write the levels, and return the values that are not null.

static const uint64_t *put_cells(struct parquet_column *column, size_t rows)
{
	column->values = rows;
	for (size_t i = 0; i < rows; i++)
		column->nulls += column->cells[i] == PARQUET_NULL;
	if (!column->nulls || column->nulls == rows) {
		put_even_levels(&column->page, !column->nulls, rows);
		return column->cells;
	}
	for (size_t i = 0; i < rows; i++) {
		VEC_PUSH(&column->numbers, column->cells[i] != PARQUET_NULL);
		if (column->cells[i] != PARQUET_NULL)
			VEC_PUSH(&column->present, column->cells[i]);
	}
	put_levels(&column->page, &column->numbers, 1);
	return column->present.items;
}

static const uint64_t *put_lists(struct parquet_column *column, size_t rows)
{
	if (!column->items.count) {
		column->values = column->nulls = rows;
		put_even_levels(&column->page, 0, rows);
		put_even_levels(&column->page, LIST_IS_EMPTY, rows);
		return NULL;
	}
	AUTO_VEC address_vec repetitions = {0};
	const uint64_t *item = column->items.items;
	for (size_t row = 0; row < rows; row++) {
		if (!column->cells[row]) {
			VEC_PUSH(&repetitions, 0);
			VEC_PUSH(&column->numbers, LIST_IS_EMPTY);
		}
		for (size_t i = 0; i < column->cells[row]; i++, item++) {
			VEC_PUSH(&repetitions, i > 0);
			VEC_PUSH(&column->numbers, *item == PARQUET_NULL ? ITEM_IS_NULL : ITEM_IS_THERE);
			if (*item != PARQUET_NULL)
				VEC_PUSH(&column->present, *item);
		}
	}
	column->values = repetitions.count;
	column->nulls = column->values - column->present.count;
	put_levels(&column->page, &repetitions, 1);
	put_levels(&column->page, &column->numbers, 2);
	return column->present.items;
}

void parquet_column_encode(struct parquet_column *column, size_t rows)
{
	column->pages.count = column->page.count = column->present.count = column->numbers.count = 0;
	column->dictionary_size = column->plain_size = column->nulls = 0;
	column->encoding = ENCODING_PLAIN;
	const uint64_t *values = column->type == PARQUET_TEXTS ? put_lists(column, rows) : put_cells(column, rows);
	size_t count = column->values - column->nulls;
	if (count && column->type == PARQUET_FLAG)
		pack_bits(&column->page, values, count, 1);
	else if (count && column->type >= PARQUET_TEXT)
		put_texts(column, values, count);
	else if (count)
		put_integers(column, values, count);
	add_page(column, &column->page, PAGE_DATA, column->values);
	column->items.count = 0;
}

static int32_t physical_type_of(const struct parquet_column *column)
{
	if (column->type >= PARQUET_TEXT)
		return TYPE_BYTE_ARRAY;
	return column->type == PARQUET_FLAG ? TYPE_BOOLEAN : TYPE_INT64;
}

static void describe_statistics(const struct parquet_column *column, struct thrift *thrift)
{
	thrift_open(thrift, 12);
	thrift_i64(thrift, 3, (int64_t)column->nulls);
	if (column->encoding == ENCODING_DELTA) {
		thrift_binary(thrift, 5, &column->most, sizeof(column->most));
		thrift_binary(thrift, 6, &column->least, sizeof(column->least));
	}
	thrift_close(thrift);
}

void parquet_column_describe(const struct parquet_column *column, uint64_t offset, struct thrift *thrift)
{
	size_t path_length = parquet_column_elements(column);
	thrift_open(thrift, 0);
	thrift_i64(thrift, 2, (int64_t)offset);
	thrift_open(thrift, 3);
	thrift_i32(thrift, 1, physical_type_of(column));
	thrift_list(thrift, 2, THRIFT_I32, column->dictionary_size ? 3 : 2);
	thrift_i32(thrift, 0, ENCODING_RLE);
	thrift_i32(thrift, 0, (int32_t)column->encoding);
	if (column->dictionary_size)
		thrift_i32(thrift, 0, ENCODING_PLAIN);
	thrift_list(thrift, 3, THRIFT_BINARY, path_length);
	for (size_t i = 0; i < path_length; i++)
		thrift_string(thrift, 0, i ? LIST_PATH[i - 1] : column->name);
	thrift_i32(thrift, 4, CODEC_ZSTD);
	thrift_i64(thrift, 5, (int64_t)column->values);
	thrift_i64(thrift, 6, (int64_t)column->plain_size);
	thrift_i64(thrift, 7, (int64_t)column->pages.count);
	thrift_i64(thrift, 9, (int64_t)(offset + column->dictionary_size));
	if (column->dictionary_size)
		thrift_i64(thrift, 11, (int64_t)offset);
	describe_statistics(column, thrift);
	thrift_close(thrift);
	thrift_close(thrift);
}

size_t parquet_column_elements(const struct parquet_column *column)
{
	return column->type == PARQUET_TEXTS ? 1 + ARRAY_SIZE(LIST_PATH) : 1;
}

static void declare_group(struct thrift *thrift, const char *name, int32_t repetition)
{
	thrift_open(thrift, 0);
	thrift_i32(thrift, 3, repetition);
	thrift_string(thrift, 4, name);
	thrift_i32(thrift, 5, 1);
	if (repetition != REPEATED)
		thrift_i32(thrift, 6, CONVERTED_LIST);
	thrift_close(thrift);
}

void parquet_column_declare(const struct parquet_column *column, struct thrift *thrift)
{
	bool is_list = column->type == PARQUET_TEXTS;
	if (is_list) {
		declare_group(thrift, column->name, REQUIRED);
		declare_group(thrift, LIST_PATH[0], REPEATED);
	}
	thrift_open(thrift, 0);
	thrift_i32(thrift, 1, physical_type_of(column));
	thrift_i32(thrift, 3, OPTIONAL);
	thrift_string(thrift, 4, is_list ? LIST_PATH[1] : column->name);
	if (column->type >= PARQUET_TEXT)
		thrift_i32(thrift, 6, CONVERTED_UTF8);
	if (column->type == PARQUET_MOMENT)
		thrift_i32(thrift, 6, CONVERTED_TIMESTAMP_MICROS);
	thrift_close(thrift);
}
