#include "features/sched/reading.h"

#include "features/sched/sleeps.h"
#include "query/waits.h"

static bool find_stack(const struct trace *trace, const struct event *event, struct event_stack *found)
{
	uint32_t stack = sleeps_late_stack(trace, event);
	if (stack)
		*found = (struct event_stack){.stack = stack};
	return stack;
}

const struct model_hooks sched_model_hooks = {
	.find_stack = find_stack,
	.waits = &sleep_wait_source,
};

enum {
	COLUMN_CAUSE = WAIT_COLUMN_COUNT,
	COLUMN_SYSCALL,
	COLUMN_QUEUED,
	COLUMN_WAKER,
};

static const struct sql_column COLUMNS[] = {
	WAIT_COLUMNS("lock"),       {"cause", "TEXT"},        {"syscall", "TEXT"},
	{"runqueue_ns", "INTEGER"}, {"waker_tid", "INTEGER"}, {0},
};

static void produce(struct scan *scan)
{
	waits_produce(scan, &sleep_wait_source);
}

static void cell(const struct scan *scan, const void *row, struct cursor extra, int column, sqlite3_context *result)
{
	const struct wait *wait = &((const struct wait_row *)row)->wait;
	switch (column) {
	case COLUMN_CAUSE:
		return cell_text(result, wait_cause_name(wait->cause));
	case COLUMN_SYSCALL:
		return cell_text(result, wait->reason);
	case COLUMN_QUEUED:
		return cell_number(result, wait->queued_ns);
	case COLUMN_WAKER:
		return cell_id(result, wait->waker.tid == NO_INDEX ? 0 : wait->waker.tid);
	default:
		return waits_cell(scan, wait, extra, column, result);
	}
}

static const struct sql_table TABLE = {
	.name = "sched",
	.help = "One row for each time off the CPU, from 'record --sched'",
	.columns = COLUMNS,
	.row_size = sizeof(struct wait_row),
	.is_large = true,
	.tid_column = "tid",
	.time_column = "start_ns",
	.produce = produce,
	.cell = cell,
};

const struct query_hooks sched_query_hooks = {
	.table = &TABLE,
	.listed_after = "lock_waits",
};
