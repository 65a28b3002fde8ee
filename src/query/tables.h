// The tables that SQL sees. Each scan runs a walk over the trace on a thread of its own, which hands its rows over in
// batches, so the calls are never held in memory.
#pragma once

#include <sqlite3.h>

#include "cli/reading.h"

// The type of a column that is not in *, and has no affinity. With HIDDEN alone it would be numeric.
#define SQL_HIDDEN "BLOB HIDDEN"

struct sql_column {
	const char *name, *type;
	const char *help; // or NULL
};

// Every row begins with this.
struct row_head {
	int64_t id; // the same in every scan
	uint32_t extra_offset, extra_size;
};

struct row_batch {
	byte_vec rows, extra;
};

struct row_queue;

struct scan {
	struct reading *reading;
	const struct sql_table *table;
	uint64_t columns; // a bit for each that the query uses
	bool uses_row_ids;
	// Rows outside these may be left out.
	bool *functions; // NULL for all
	int64_t tid;     // or -1
	uint64_t from_ns, to_ns;
	struct row_batch batch;
	int64_t serial;
	struct row_queue *queue;
	struct walk_summary summary; // for `produce` to set, if it walks
	bool walked;
};

struct sql_table {
	const char *name, *help;
	const struct sql_column *columns; // the last has no name
	size_t row_size;
	bool is_large, needs_times;
	// These name the columns whose constraints a scan can use, or are NULL.
	const char *function_column, *tid_column, *time_column;
	// On the scan's thread.
	void (*produce)(struct scan *scan);
	// Sets the result to a column's value.
	void (*cell)(const struct scan *scan, const void *row, struct cursor extra, int column,
		     sqlite3_context *result);
};

extern const struct sql_table calls_table, probes_table, functions_table, threads_table, goroutines_table,
	lock_waits_table, sched_table;
// The last is NULL.
extern const struct sql_table *const SQL_TABLES[];

// scan.c
struct error *scan_start(struct scan *scan);
// Returns false once there are no more. The batch replaces the one given.
bool scan_take(struct scan *scan, struct row_batch *batch);
void scan_stop(struct scan *scan);
void row_batch_deinit(struct row_batch *batch);
// These are for `produce`. `row` begins with a head, whose id is set; `extra` is copied.
void row_batch_add(struct row_batch *batch, void *row, size_t size, struct cursor extra);
// Hands the scan's batch over if it is full. Returns false if no more rows are wanted.
bool scan_continue(struct scan *scan);
// Numbers a row, and adds it unless the constraints leave it out. `thread` may be NO_INDEX.
bool scan_add(struct scan *scan, void *row, struct cursor extra, uint32_t thread, uint64_t time_ns);
void scan_note_walk(struct scan *scan, struct walk_summary summary);

static inline bool scan_uses(const struct scan *scan, unsigned column)
{
	return scan->columns >> column & 1;
}

static inline bool scan_wants(const struct scan *scan, uint32_t thread, uint64_t time_ns)
{
	return time_ns >= scan->from_ns && time_ns <= scan->to_ns &&
	       (scan->tid < 0 || scan->reading->trace->threads.items[thread].tid == scan->tid);
}

// These two are for `cell`. UINT64_MAX and NULL give null.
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
