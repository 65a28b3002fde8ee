// A scan produces a table's rows on a thread of its own, and hands them over in batches. So the calls of a trace are
// never held in memory.
#pragma once

#include "index/search.h"
#include "query/table.h"

struct row_batch {
	byte_vec rows, extra;
};

struct row_queue;

enum scan_order {
	ORDER_ANY,
	ORDER_LONGEST_DURATION,
	ORDER_LONGEST_ELAPSED,
};

struct scan {
	struct trace *trace;
	struct filter *filter;
	const struct sql_table *table;
	uint64_t columns; // a bit for each that the query uses
	bool uses_row_ids;
	const struct trace_index *index; // or NULL
	struct call_test test;           // rows that fail it may be left out
	bool *functions;                 // those of the test
	bool is_limited;                 // the query may stop after a few rows
	enum scan_order order;
	struct row_batch batch;
	int64_t serial;
	struct row_queue *queue;
	struct walk_summary summary; // for `produce` to set, if it walks
	bool walked;
};

struct error *scan_start(struct scan *scan);
// Returns false once there are no more. The batch replaces the one given.
bool scan_take(struct scan *scan, struct row_batch *batch);
void scan_stop(struct scan *scan);
void row_batch_deinit(struct row_batch *batch);

// What follows a row of the batch.
static inline struct cursor row_batch_extra(const struct row_batch *batch, const struct row_head *row)
{
	return cursor_over(row->extra_size ? batch->extra.items + row->extra_offset : NULL, row->extra_size);
}

// The rest are for `produce`.

// `row` begins with a head, whose id is set; `extra` is copied.
void row_batch_add(struct row_batch *batch, void *row, size_t size, struct cursor extra);
// Hands the scan's batch over if it is full. Returns false if no more rows are wanted.
bool scan_continue(struct scan *scan);
// Hands it over in any case, and waits until more rows are asked for. Returns false if none are.
bool scan_pause(struct scan *scan);
// Numbers a row, and adds it unless the constraints leave it out. `thread` may be NO_INDEX.
bool scan_add(struct scan *scan, void *row, struct cursor extra, uint32_t thread, uint64_t time_ns);
void scan_note_walk(struct scan *scan, struct walk_summary summary);
// The same, for one that has used the index.
void scan_note_index(struct scan *scan);

// As `need_of_index`, for a table that the index has whole.
static inline enum index_need scan_needs_totals(const struct scan *scan)
{
	(void)scan;
	return INDEX_WORTH_BUILDING;
}

static inline bool scan_uses(const struct scan *scan, unsigned column)
{
	return scan->columns >> column & 1;
}

static inline bool scan_wants(const struct scan *scan, uint32_t thread, uint64_t time_ns)
{
	const struct call_test *test = &scan->test;
	return time_ns >= test->from_ns && time_ns <= test->to_ns &&
	       (test->tid < 0 || scan->trace->threads.items[thread].tid == test->tid);
}
