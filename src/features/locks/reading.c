#include "features/locks/reading.h"

#include "features/locks/contention.h"
#include "query/waits.h"

static bool find_stack(const struct trace *trace, const struct event *event, struct event_stack *found)
{
	if (event->kind != EVENT_LOCK)
		return false;
	found->stack = trace_stack_in(trace, event->value);
	found->is_assumed = (event->detail & LOCK_STEP_MASK) == LOCK_ACQUIRED;
	return true;
}

const struct model_hooks locks_model_hooks = {
	.waits = &lock_wait_source,
	.find_stack = find_stack,
};

const struct present_hooks locks_present_hooks = {
	.lane_titles = {[LANE_WAITS] = "Lock waits"},
	.span_categories = {[SPAN_WAIT] = "lock"},
};

enum {
	COLUMN_KIND = WAIT_COLUMN_COUNT,
	COLUMN_IDLE,
};

static const struct sql_column COLUMNS[] = {
	WAIT_COLUMNS("lock"),
	{"kind", "TEXT"},
	{"idle", "INTEGER", "a wait for work, such as on a condition variable"},
	{0},
};

static void produce(struct scan *scan)
{
	waits_produce(scan, &lock_wait_source);
}

static void cell(const struct scan *scan, const void *row, struct cursor extra, int column, sqlite3_context *result)
{
	const struct wait *wait = &((const struct wait_row *)row)->wait;
	switch (column) {
	case COLUMN_KIND:
		return cell_text(result, lock_kind_name(trace_lock_kind(scan->trace, wait->object)));
	case COLUMN_IDLE:
		return cell_number(result, wait->cause == WAIT_IDLE);
	default:
		return waits_cell(scan, wait, extra, column, result);
	}
}

static const struct sql_table TABLE = {
	.name = "lock_waits",
	.help = "One row for each wait for a lock, from 'record --locks'",
	.columns = COLUMNS,
	.row_size = sizeof(struct wait_row),
	.is_large = true,
	.tid_column = "tid",
	.time_column = "start_ns",
	.produce = produce,
	.cell = cell,
};

const struct query_hooks locks_query_hooks = {
	.table = &TABLE,
	.listed_after = "threads",
};
