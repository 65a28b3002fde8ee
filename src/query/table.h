// What a table that SQL sees is made of: its columns, how its rows are produced, and how their cells are read.
#pragma once

#include <sqlite3.h>

#include "model/hooks.h"
#include "model/task.h"

// The type of a column that is not in *, and has no affinity. With HIDDEN alone it would be numeric.
#define SQL_HIDDEN "BLOB HIDDEN"
// In place of the name of a column that has the id of a runtime's task, and is named by that runtime's word.
#define SQL_TASK ""

struct sql_column {
	const char *name, *type;
	const char *help; // or NULL
};

static inline const char *sql_column_name(const struct sql_column *column)
{
	return *column->name ? column->name : task_terms()->noun;
}

// Every row begins with this.
struct row_head {
	int64_t id; // the same in every scan
	uint32_t extra_offset, extra_size;
};

struct scan;

// What a scan would do with the trace's index.
enum index_need {
	INDEX_UNUSED,
	INDEX_IF_THERE,
	INDEX_WORTH_BUILDING,
};

struct sql_table {
	const char *name, *help;
	const struct sql_column *columns; // the last has no name
	size_t row_size;
	bool is_large, needs_times;
	bool has_calls; // so it lacks those that are known only as totals
	// These name the columns whose constraints a scan can use, or are NULL.
	const char *function_column, *tid_column, *time_column;
	// Likewise, with the index. A table with these can give its rows in falling order of either length.
	const char *id_column, *parent_column, *duration_column, *elapsed_column;
	// Optional.
	enum index_need (*need_of_index)(const struct scan *scan);
	// On the scan's thread.
	void (*produce)(struct scan *scan);
	// Sets the result to a column's value.
	void (*cell)(const struct scan *scan, const void *row, struct cursor extra, int column,
		     sqlite3_context *result);
};

// These are for `cell`.

// UINT64_MAX gives null.
static inline void cell_number(sqlite3_context *result, uint64_t number)
{
	if (number != UINT64_MAX)
		sqlite3_result_int64(result, (int64_t)number);
}

static inline void cell_text(sqlite3_context *result, const char *text)
{
	if (text)
		sqlite3_result_text(result, text, -1, SQLITE_STATIC);
}

// Takes over the text.
static inline void cell_new_text(sqlite3_context *result, char *text)
{
	sqlite3_result_text(result, text, -1, free);
}

// 0 gives null.
static inline void cell_id(sqlite3_context *result, int64_t id)
{
	if (id)
		sqlite3_result_int64(result, id);
}

static inline void cell_task(sqlite3_context *result, struct task task)
{
	cell_id(result, (int64_t)task_runtime_id(task));
}
