// One table, as aligned text, CSV, or a JSON array of objects. Cells are given left to right, row after row.
#pragma once

#include "base/vec.h"
#include "present/json.h"

enum output_format {
	OUTPUT_TEXT,
	OUTPUT_JSON,
	OUTPUT_CSV
};

enum cell_type {
	CELL_TEXT,
	CELL_COUNT,
	CELL_ID,
	CELL_DURATION,
	CELL_ADDRESS,
	CELL_BOOL,
	CELL_PERCENT, // a change
};

struct column_spec {
	const char *key;   // in JSON and CSV; NULL to leave it out there
	const char *title; // in text; likewise
	enum cell_type type;
};

// A number that was not measured.
#define CELL_NULL UINT64_MAX

struct table {
	enum output_format format;
	const struct column_spec *columns;
	size_t column_count, column;
	struct json *json;
	string_vec cells; // text is held back until its widths are known
	bool row_started;
};

// For JSON, the rows go under `key` in the open object.
void table_begin(struct table *table, enum output_format format, struct json *json, const char *key,
		 const struct column_spec *columns, size_t column_count);
void table_number(struct table *table, uint64_t number);
#define CELL_SIGNED_NULL INT64_MIN
// For a column of ids, and not for text.
void table_signed(struct table *table, int64_t number);
// NAN is null.
void table_percent(struct table *table, double percent);
// NULL is null.
void table_text(struct table *table, const char *text);
// Not for text: around a value that the caller writes. The first returns its key.
const char *table_begin_value(struct table *table);
void table_end_value(struct table *table);
// In text, columns that stayed empty are left out.
void table_end(struct table *table);
// A cell whose length shows a count beside the largest. Any count above 0 shows. The caller frees it.
char *table_bar(uint64_t count, uint64_t most, unsigned width);
