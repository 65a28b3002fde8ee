// Parquet's side of a column: its place in the schema, and its pages and their description in one group of rows.
#pragma once

#include "present/thrift.h"

enum parquet_type {
	PARQUET_INTEGER,
	PARQUET_MOMENT, // in microseconds since 1970, since Spark reads no finer ones
	PARQUET_FLAG,
	PARQUET_TEXT,
	PARQUET_TEXTS, // a list, which may hold nulls but is none itself
};

#define PARQUET_NULL UINT64_MAX

// A cell is a number, a text's address, the length of a list, or PARQUET_NULL. Equal texts should share an address.
struct parquet_column {
	const char *name;
	enum parquet_type type;
	uint64_t *cells;   // the caller's
	address_vec items; // of its lists, one after another

	// Once it is encoded:
	byte_vec pages;
	size_t dictionary_size, plain_size; // of the first page, if it is one; and of all before compression
	size_t values, nulls;
	int64_t least, most;
	unsigned encoding;

	address_vec present, numbers;
	byte_vec page;
};

void parquet_column_deinit(struct parquet_column *column);
// Replaces its pages by those of so many cells, and empties `items`.
void parquet_column_encode(struct parquet_column *column, size_t rows);
// A ColumnChunk, for pages at this offset in the file.
void parquet_column_describe(const struct parquet_column *column, uint64_t offset, struct thrift *thrift);
// Its SchemaElements, and how many those are.
void parquet_column_declare(const struct parquet_column *column, struct thrift *thrift);
size_t parquet_column_elements(const struct parquet_column *column);
