#include "present/table.h"

#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "present/escape.h"

// A longer cell pushes the rest of its row along, instead of widening every row.
enum {
	MAX_PADDED_WIDTH = 56
};

// Starts the next cell. Returns NULL if this format leaves it out.
static const struct column_spec *begin_cell(struct table *table)
{
	const struct column_spec *column = &table->columns[table->column];
	if (table->format == OUTPUT_TEXT)
		return column->title ? column : NULL;
	if (!column->key)
		return NULL;
	if (table->format == OUTPUT_JSON && !table->row_started)
		json_open(table->json, NULL, '{');
	if (table->format == OUTPUT_CSV && table->row_started)
		putchar(',');
	table->row_started = true;
	return column;
}

void table_end_value(struct table *table)
{
	if (++table->column < table->column_count)
		return;
	table->column = 0;
	table->row_started = false;
	if (table->format == OUTPUT_JSON)
		json_close(table->json, '}');
	else if (table->format == OUTPUT_CSV)
		putchar('\n');
}

const char *table_begin_value(struct table *table)
{
	return begin_cell(table)->key;
}

void table_text(struct table *table, const char *text)
{
	const struct column_spec *column = begin_cell(table);
	if (column && table->format == OUTPUT_JSON)
		json_string(table->json, column->key, text);
	else if (column && table->format == OUTPUT_CSV)
		escape_print_csv(stdout, text ? text : "");
	else if (column)
		VEC_PUSH(&table->cells, escape_text(text ? text : "", ""));
	table_end_value(table);
}

static struct label label_of(enum cell_type type, uint64_t number, bool for_people)
{
	struct label label;
	if (for_people && (type == CELL_COUNT || type == CELL_DURATION))
		return type == CELL_COUNT ? label_count(number) : label_duration(number);
	if (type == CELL_BOOL && for_people)
		snprintf(label.text, sizeof(label.text), "%s", number ? "yes" : "no");
	else if (type == CELL_BOOL)
		snprintf(label.text, sizeof(label.text), "%s", number ? "true" : "false");
	else if (type == CELL_ADDRESS)
		snprintf(label.text, sizeof(label.text), "0x%" PRIx64, number);
	else
		snprintf(label.text, sizeof(label.text), "%" PRIu64, number);
	return label;
}

void table_number(struct table *table, uint64_t number)
{
	enum cell_type type = table->columns[table->column].type;
	if (number == CELL_NULL || table->format != OUTPUT_JSON || type == CELL_ADDRESS) {
		struct label label = label_of(type, number, table->format == OUTPUT_TEXT);
		table_text(table, number == CELL_NULL ? NULL : label.text);
		return;
	}
	const struct column_spec *column = begin_cell(table);
	if (column && type == CELL_BOOL)
		json_bool(table->json, column->key, number);
	else if (column)
		json_number(table->json, column->key, number);
	table_end_value(table);
}

void table_signed(struct table *table, int64_t number)
{
	if (number >= 0 || number == CELL_SIGNED_NULL) {
		table_number(table, number >= 0 ? (uint64_t)number : CELL_NULL);
		return;
	}
	const char *key = table_begin_value(table);
	if (table->format == OUTPUT_JSON)
		json_signed(table->json, key, number);
	else
		printf("%" PRId64, number);
	table_end_value(table);
}

void table_percent(struct table *table, double percent)
{
	if (isnan(percent) || table->format == OUTPUT_TEXT) {
		AUTO_FREE char *text = isnan(percent) ? NULL : must_format("%+.1f%%", percent);
		table_text(table, text);
		return;
	}
	const char *key = table_begin_value(table);
	if (table->format == OUTPUT_JSON)
		json_decimal(table->json, key, percent);
	else
		printf("%.3f", percent);
	table_end_value(table);
}

void table_begin(struct table *table, enum output_format format, struct json *json, const char *key,
		 const struct column_spec *columns, size_t column_count)
{
	*table = (struct table){
		.format = format,
		.columns = columns,
		.column_count = column_count,
		.json = json,
	};
	if (format == OUTPUT_JSON)
		json_open(json, key, '[');
	for (size_t i = 0; i < column_count && format != OUTPUT_JSON; i++)
		table_text(table, format == OUTPUT_CSV ? columns[i].key : columns[i].title);
}

struct shown_column {
	size_t width;
	bool left_aligned, used;
};

static void print_row(char *const *cells, const struct shown_column *columns, size_t count)
{
	size_t pending = 0;
	for (size_t i = 0; i < count; i++) {
		if (!columns[i].used)
			continue;
		size_t padding = columns[i].width - MIN(columns[i].width, text_width(cells[i]));
		pending += columns[i].left_aligned ? 0 : padding;
		if (*cells[i]) {
			printf("%*s%s", (int)pending, "", cells[i]);
			pending = 0;
		}
		pending += 2 + (columns[i].left_aligned ? padding : 0);
	}
	putchar('\n');
}

static void print_text(const struct table *table)
{
	AUTO_VEC VEC(struct shown_column) shown = {0};
	for (size_t i = 0; i < table->column_count; i++)
		if (table->columns[i].title)
			VEC_PUSH(&shown, (struct shown_column){.left_aligned = table->columns[i].type == CELL_TEXT});
	if (!shown.count || table->cells.count == shown.count)
		return;
	for (size_t i = 0; i < table->cells.count; i++) {
		struct shown_column *column = &shown.items[i % shown.count];
		size_t width = text_width(table->cells.items[i]);
		if (width <= MAX_PADDED_WIDTH)
			column->width = MAX(column->width, width);
		column->used |= i >= shown.count && width;
	}
	for (size_t i = 0; i < table->cells.count; i += shown.count)
		print_row(table->cells.items + i, shown.items, shown.count);
}

void table_end(struct table *table)
{
	if (table->format == OUTPUT_JSON)
		json_close(table->json, ']');
	else if (table->format == OUTPUT_TEXT)
		print_text(table);
	strings_deinit(&table->cells);
}

char *table_bar(uint64_t count, uint64_t most, unsigned width)
{
	size_t length = (size_t)(((unsigned __int128)count * width + most - 1) / most);
	return memset(must_calloc(length + 1, 1), '#', length);
}
