#include "present/parquet.h"

#include "base/parallel.h"
#include "base/string_table.h"
#include "model/cuts.h"
#include "model/hooks.h"
#include "present/parquet_columns.h"
#include "present/rows.h"

#define MAGIC "PAR1"

enum {
	// Readers share out a file by its groups of rows.
	ROWS_IN_GROUP = 120000,
	ITEMS_IN_GROUP = 1 << 20,
};

enum export_column {
	COLUMN_OF_TYPE,
	COLUMN_OF_HOST,
	COLUMN_OF_PROCESS,
	COLUMN_OF_PID,
	COLUMN_OF_TID,
	COLUMN_OF_TASK,
	COLUMN_OF_TIME,
	COLUMN_OF_START,
	COLUMN_OF_NAME,
	COLUMN_OF_MODULE,
	COLUMN_OF_DURATION,
	COLUMN_OF_SELF,
	COLUMN_OF_ELAPSED,
	COLUMN_OF_DEPTH,
	COLUMN_OF_RECURSIVE,
	COLUMN_OF_OUTCOME,
	COLUMN_OF_CUT,
	COLUMN_OF_WHOLE,
	COLUMN_OF_ARGUMENTS,
	COLUMN_OF_RESULTS,
	COLUMN_OF_CPU,
	COLUMN_OF_STACK,
	COLUMN_OF_INLINED,
	COLUMNS_IN_ALL,
};

// Every file has them all, so that those of a fleet can be read as one table.
static const struct parquet_column COLUMNS[COLUMNS_IN_ALL] = {
	[COLUMN_OF_TYPE] = {"type", PARQUET_TEXT},
	[COLUMN_OF_HOST] = {"host", PARQUET_TEXT},
	[COLUMN_OF_PROCESS] = {"process", PARQUET_TEXT},
	[COLUMN_OF_PID] = {"pid", PARQUET_INTEGER},
	[COLUMN_OF_TID] = {"tid", PARQUET_INTEGER},
	[COLUMN_OF_TASK] = {NULL, PARQUET_INTEGER},
	[COLUMN_OF_TIME] = {"time", PARQUET_MOMENT},
	[COLUMN_OF_START] = {"start_ns", PARQUET_INTEGER},
	[COLUMN_OF_NAME] = {"name", PARQUET_TEXT},
	[COLUMN_OF_MODULE] = {"module", PARQUET_TEXT},
	[COLUMN_OF_DURATION] = {"duration_ns", PARQUET_INTEGER},
	[COLUMN_OF_SELF] = {"self_ns", PARQUET_INTEGER},
	[COLUMN_OF_ELAPSED] = {"elapsed_ns", PARQUET_INTEGER},
	[COLUMN_OF_DEPTH] = {"depth", PARQUET_INTEGER},
	[COLUMN_OF_RECURSIVE] = {"recursive", PARQUET_FLAG},
	[COLUMN_OF_OUTCOME] = {"outcome", PARQUET_TEXT},
	[COLUMN_OF_CUT] = {"cut", PARQUET_FLAG},
	[COLUMN_OF_WHOLE] = {"whole_ns", PARQUET_INTEGER},
	[COLUMN_OF_ARGUMENTS] = {"args", PARQUET_TEXTS},
	[COLUMN_OF_RESULTS] = {"results", PARQUET_TEXTS},
	[COLUMN_OF_CPU] = {"cpu_ns", PARQUET_INTEGER},
	[COLUMN_OF_STACK] = {"stack", PARQUET_TEXTS},
	[COLUMN_OF_INLINED] = {"inlined", PARQUET_FLAG},
};

// Rows that have yet to be written.
struct group {
	struct parquet_column columns[COLUMNS_IN_ALL];
	uint64_t *cells; // of them all
	size_t rows, items;
	struct string_table values;
};

// The walk fills one group while another thread writes the other.
struct writer {
	struct row_sink sink;
	struct trace *trace;
	struct group filling, writing;
	index_vec functions;
	pthread_t thread;
	bool has_thread;
	// These are that thread's:
	FILE *out;
	uint64_t offset, rows;
	byte_vec groups; // their descriptions
	size_t group_count;
};

static void put_bytes(struct writer *writer, const void *bytes, size_t size)
{
	fwrite(bytes, 1, size, writer->out);
	writer->offset += size;
}

static void encode_columns(void *context, size_t begin, size_t end)
{
	struct group *group = context;
	for (size_t i = begin; i < end; i++)
		parquet_column_encode(&group->columns[i], group->rows);
}

static void *write_group(void *argument)
{
	struct writer *writer = argument;
	struct group *group = &writer->writing;
	parallel_for(COLUMNS_IN_ALL, COLUMNS_IN_ALL / MAX(usable_cores() - 1, 1) + 1, encode_columns, group);
	struct thrift description = {.out = &writer->groups};
	uint64_t plain_size = 0;
	thrift_open(&description, 0);
	thrift_list(&description, 1, THRIFT_STRUCT, COLUMNS_IN_ALL);
	for (const struct parquet_column *column = group->columns; column < group->columns + COLUMNS_IN_ALL; column++) {
		parquet_column_describe(column, writer->offset, &description);
		put_bytes(writer, column->pages.items, column->pages.count);
		plain_size += column->plain_size;
	}
	thrift_i64(&description, 2, (int64_t)plain_size);
	thrift_i64(&description, 3, (int64_t)group->rows);
	thrift_close(&description);
	writer->group_count++;
	writer->rows += group->rows;
	group->rows = group->items = 0;
	string_table_deinit(&group->values);
	group->values = (struct string_table){0};
	return NULL;
}

static void await_writing(struct writer *writer)
{
	if (writer->has_thread)
		pthread_join(writer->thread, NULL);
	writer->has_thread = false;
}

// Returns false if the file has failed.
static bool end_group(struct writer *writer)
{
	await_writing(writer);
	bool is_sound = !ferror(writer->out);
	struct group empty = writer->writing;
	writer->writing = writer->filling;
	writer->filling = empty;
	writer->has_thread = !error_discard(thread_start(&writer->thread, write_group, writer));
	if (!writer->has_thread)
		write_group(writer);
	return is_sound;
}

static uint64_t cell_of_text(const char *text)
{
	return text ? (uintptr_t)text : PARQUET_NULL;
}

// These two return the list's length.

static uint64_t add_fields(struct writer *writer, enum export_column column, struct fields fields)
{
	for (size_t i = 0; i < fields.count; i++) {
		char *text = row_field_text(&fields, i);
		uint32_t number = text ? string_table_take(&writer->filling.values, text) : NO_INDEX;
		VEC_PUSH(&writer->filling.columns[column].items,
			 cell_of_text(number == NO_INDEX ? NULL : writer->filling.values.texts.items[number]));
	}
	writer->filling.items += fields.count;
	return fields.count;
}

static uint64_t add_stack(struct writer *writer, const struct export_row *row)
{
	row_list_stack(writer->trace, row, &writer->functions);
	for (size_t i = writer->functions.count; i-- > 0;)
		VEC_PUSH(&writer->filling.columns[COLUMN_OF_STACK].items,
			 cell_of_text(trace_function_name(writer->trace, writer->functions.items[i])));
	writer->filling.items += writer->functions.count;
	return writer->functions.count;
}

static bool add_row(struct row_sink *sink, const struct export_row *row)
{
	struct writer *writer = (struct writer *)sink;
	const struct trace *trace = writer->trace;
	const struct call *call = row->call;
	uint64_t task_id = task_runtime_id(call->task);
	const uint64_t cells[COLUMNS_IN_ALL] = {
		[COLUMN_OF_TYPE] = cell_of_text(row->type),
		[COLUMN_OF_HOST] = cell_of_text(trace->start.host),
		[COLUMN_OF_PROCESS] = cell_of_text(row->process),
		[COLUMN_OF_PID] = trace_pid_of(trace, call->thread),
		[COLUMN_OF_TID] = trace->threads.items[call->thread].tid,
		[COLUMN_OF_TASK] = task_id ? task_id : PARQUET_NULL,
		[COLUMN_OF_TIME] = (trace->start.wall_ns + row->start_ns) / NS_PER_US,
		[COLUMN_OF_START] = row->start_ns,
		[COLUMN_OF_NAME] = cell_of_text(row->name),
		[COLUMN_OF_MODULE] = cell_of_text(row->module),
		[COLUMN_OF_DURATION] = row->is_call ? call->duration_ns : PARQUET_NULL,
		[COLUMN_OF_SELF] = row->is_call ? call->self_ns : PARQUET_NULL,
		[COLUMN_OF_ELAPSED] = row->is_call ? call->elapsed_ns : PARQUET_NULL,
		[COLUMN_OF_DEPTH] = call->depth,
		[COLUMN_OF_RECURSIVE] = call->recursive,
		[COLUMN_OF_OUTCOME] = cell_of_text(row->is_call ? outcome_name(call->outcome) : NULL),
		[COLUMN_OF_CUT] = cut_has_call(trace, call),
		[COLUMN_OF_WHOLE] = cut_call_whole_ns(trace, call),
		[COLUMN_OF_ARGUMENTS] =
			row->has_fields ? add_fields(writer, COLUMN_OF_ARGUMENTS, row_arguments(trace, row)) : 0,
		[COLUMN_OF_RESULTS] =
			row->has_fields ? add_fields(writer, COLUMN_OF_RESULTS, row_results(trace, row)) : 0,
		[COLUMN_OF_CPU] = row->sample ? row->sample->ns : PARQUET_NULL,
		[COLUMN_OF_STACK] = row->sample ? add_stack(writer, row) : 0,
		[COLUMN_OF_INLINED] = row->is_inlined,
	};
	size_t at = writer->filling.rows++;
	for (size_t i = 0; i < COLUMNS_IN_ALL; i++)
		writer->filling.columns[i].cells[at] = cells[i];
	if (writer->filling.rows < ROWS_IN_GROUP && writer->filling.items < ITEMS_IN_GROUP)
		return true;
	return end_group(writer);
}

static void declare_schema(const struct writer *writer, struct thrift *file)
{
	size_t elements = 1;
	for (size_t i = 0; i < COLUMNS_IN_ALL; i++)
		elements += parquet_column_elements(&writer->filling.columns[i]);
	thrift_list(file, 2, THRIFT_STRUCT, elements);
	thrift_open(file, 0);
	thrift_string(file, 4, "weft");
	thrift_i32(file, 5, COLUMNS_IN_ALL);
	thrift_close(file);
	for (size_t i = 0; i < COLUMNS_IN_ALL; i++)
		parquet_column_declare(&writer->filling.columns[i], file);
}

static void finish(struct row_sink *sink)
{
	struct writer *writer = (struct writer *)sink;
	if (writer->filling.rows)
		end_group(writer);
	await_writing(writer);
	AUTO_VEC byte_vec footer = {0};
	struct thrift file = {.out = &footer};
	thrift_open(&file, 0);
	thrift_i32(&file, 1, 1);
	declare_schema(writer, &file);
	thrift_i64(&file, 3, (int64_t)writer->rows);
	thrift_list(&file, 4, THRIFT_STRUCT, writer->group_count);
	bytes_append(&footer, writer->groups.items, writer->groups.count);
	thrift_string(&file, 6, "weft version " WEFT_VERSION);
	// Readers trust a column's least and most only if it says that it has its type's usual order.
	thrift_list(&file, 7, THRIFT_STRUCT, COLUMNS_IN_ALL);
	for (size_t i = 0; i < COLUMNS_IN_ALL; i++) {
		thrift_open(&file, 0);
		thrift_open(&file, 1);
		thrift_close(&file);
		thrift_close(&file);
	}
	thrift_close(&file);
	put_bytes(writer, footer.items, footer.count);
	put_bytes(writer, &(uint32_t){(uint32_t)footer.count}, sizeof(uint32_t));
	put_bytes(writer, MAGIC, strlen(MAGIC));
}

static void group_init(struct group *group)
{
	// At the same place in their pages, the cells of a row would evict each other from the processor's cache.
	size_t stride = ROWS_IN_GROUP + 8;
	group->cells = must_realloc(NULL, COLUMNS_IN_ALL * stride, sizeof(uint64_t));
	for (size_t i = 0; i < COLUMNS_IN_ALL; i++) {
		group->columns[i] = COLUMNS[i];
		group->columns[i].cells = group->cells + i * stride;
	}
	group->columns[COLUMN_OF_TASK].name = task_terms()->noun;
}

static void group_deinit(struct group *group)
{
	for (size_t i = 0; i < COLUMNS_IN_ALL; i++)
		parquet_column_deinit(&group->columns[i]);
	free(group->cells);
	string_table_deinit(&group->values);
}

struct walk_summary parquet_write(FILE *out, struct trace *trace, struct filter *filter)
{
	struct writer writer = {.sink = {.add = add_row, .finish = finish}, .trace = trace, .out = out};
	group_init(&writer.filling);
	group_init(&writer.writing);
	put_bytes(&writer, MAGIC, strlen(MAGIC));
	struct walk_summary summary = rows_walk(trace, filter, &writer.sink);
	group_deinit(&writer.filling);
	group_deinit(&writer.writing);
	VEC_FREE(&writer.groups);
	VEC_FREE(&writer.functions);
	return summary;
}
