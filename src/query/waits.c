// The tables of waits for locks and of time off the CPU.
#include "features/locks/contention.h"
#include "features/sched/sleeps.h"
#include "present/stacks.h"
#include "query/tables.h"

#define SHARED_COLUMNS                                                                                                 \
	{"pid", "INTEGER"}, {"tid", "INTEGER"}, {"goroutine", "INTEGER"}, {"start_ns", "INTEGER"},                     \
		{"duration_ns", "INTEGER"}, {"stack", "TEXT", "innermost first, as in 'lock < step < main'"},          \
	{                                                                                                              \
		"lock", "TEXT"                                                                                         \
	}

enum wait_column {
	WAIT_PID,
	WAIT_TID,
	WAIT_GOROUTINE,
	WAIT_START,
	WAIT_DURATION,
	WAIT_STACK,
	WAIT_LOCK,
	WAIT_KIND,
	WAIT_IDLE,
	SLEEP_CAUSE = WAIT_KIND,
	SLEEP_SYSCALL,
	SLEEP_QUEUED,
	SLEEP_WAKER,
};

static const struct sql_column WAIT_COLUMNS[] = {
	SHARED_COLUMNS, {"kind", "TEXT"}, {"idle", "INTEGER", "a wait for work, such as on a condition variable"}, {0}};
static const struct sql_column SLEEP_COLUMNS[] = {SHARED_COLUMNS,           {"cause", "TEXT"},
						  {"syscall", "TEXT"},      {"runqueue_ns", "INTEGER"},
						  {"waker_tid", "INTEGER"}, {0}};

struct wait_row {
	struct row_head head;
	uint64_t task_id, start_ns, duration_ns, queued_ns;
	uint32_t thread;
	struct sleep_key key;
};

static bool add_row(struct scan *scan, struct wait_row row, const struct trace_frame *frames)
{
	bool has_line = scan_uses(scan, WAIT_STACK) && row.key.stack && scan_wants(scan, row.thread, row.start_ns);
	AUTO_FREE char *line = has_line ? stack_line(scan->reading->trace, frames, row.key.stack) : NULL;
	return scan_add(scan, &row, cursor_over(line, line ? strlen(line) + 1 : 0), row.thread, row.start_ns);
}

struct listener {
	union {
		struct wait_listener waits;
		struct sleep_listener sleeps;
	};
	struct scan *scan;
};

static bool hear_wait(struct wait_listener *listener, const struct lock_wait *wait)
{
	struct scan *scan = ((struct listener *)listener)->scan;
	return add_row(scan,
		       (struct wait_row){
			       .task_id = wait->task_id,
			       .start_ns = wait->start_ns,
			       .duration_ns = wait->end_ns - MIN(wait->start_ns, wait->end_ns),
			       .thread = wait->thread,
			       .key = {.stack = wait->stack, .lock = wait->lock - 1},
		       },
		       scan->reading->trace->frames.items);
}

static void produce_waits(struct scan *scan)
{
	AUTO(locks_deinit) struct locks locks;
	locks_init(&locks, scan->reading->trace, &scan->reading->filter,
		   &(struct listener){.waits = {hear_wait}, scan}.waits);
	scan_note_walk(scan, locks.summary);
}

static bool hear_sleep(struct sleep_listener *listener, const struct sleeps *sleeps, const struct event_context *end,
		       const struct sleep_row *sleep)
{
	return add_row(((struct listener *)listener)->scan,
		       (struct wait_row){
			       .task_id = end->current ? end->current->id : 0,
			       .start_ns = end->time_ns - MIN(sleep->ns, end->time_ns),
			       .duration_ns = sleep->ns,
			       .queued_ns = sleep->queued_ns,
			       .thread = end->thread,
			       .key = sleep->key,
		       },
		       sleeps->frames.items);
}

static void produce_sleeps(struct scan *scan)
{
	AUTO(sleeps_deinit) struct sleeps sleeps;
	sleeps_init(&sleeps, scan->reading->trace, &scan->reading->filter,
		    &(struct listener){.sleeps = {hear_sleep}, scan}.sleeps);
	scan_note_walk(scan, sleeps.summary);
}

static void wait_cell(const struct scan *scan, const void *bytes, struct cursor extra, int column,
		      sqlite3_context *result)
{
	const struct wait_row *row = bytes;
	const struct trace *trace = scan->reading->trace;
	switch (column) {
	case WAIT_PID:
		return cell_number(result, trace_pid_of(trace, row->thread));
	case WAIT_TID:
		return cell_number(result, trace->threads.items[row->thread].tid);
	case WAIT_GOROUTINE:
		return cell_number(result, row->task_id ? row->task_id : UINT64_MAX);
	case WAIT_START:
		return cell_number(result, row->start_ns);
	case WAIT_DURATION:
		return cell_number(result, row->duration_ns);
	case WAIT_STACK:
		return cell_new_text(result, cursor_left(&extra) ? must_strdup(cursor_string(&extra)) : NULL);
	case WAIT_LOCK:
		return cell_new_text(result,
				     row->key.lock == NO_INDEX ? NULL : lock_name(scan->reading->trace, row->key.lock));
	case WAIT_KIND:
		return cell_text(result, lock_kind_name(trace->locks.items[row->key.lock].kind));
	default:
		cell_number(result, trace->locks.items[row->key.lock].kind >= FIRST_IDLE_LOCK);
	}
}

static void sleep_cell(const struct scan *scan, const void *bytes, struct cursor extra, int column,
		       sqlite3_context *result)
{
	const struct wait_row *row = bytes;
	switch (column) {
	case SLEEP_CAUSE:
		return cell_text(result, sleep_cause_name(row->key.cause));
	case SLEEP_SYSCALL:
		return cell_text(result,
				 row->key.call == NO_INDEX ? NULL : scan->reading->trace->texts.items[row->key.call]);
	case SLEEP_QUEUED:
		return cell_number(result, row->queued_ns);
	case SLEEP_WAKER:
		return cell_number(result, row->key.waker_tid && row->key.waker_tid != NO_INDEX ? row->key.waker_tid
												: UINT64_MAX);
	default:
		wait_cell(scan, row, extra, column, result);
	}
}

const struct sql_table lock_waits_table = {
	.name = "lock_waits",
	.help = "One row for each wait for a lock, from 'record --locks'",
	.columns = WAIT_COLUMNS,
	.row_size = sizeof(struct wait_row),
	.is_large = true,
	.needs_times = false,
	.function_column = NULL,
	.tid_column = "tid",
	.time_column = "start_ns",
	.produce = produce_waits,
	.cell = wait_cell,
};
const struct sql_table sched_table = {
	.name = "sched",
	.help = "One row for each time off the CPU, from 'record --sched'",
	.columns = SLEEP_COLUMNS,
	.row_size = sizeof(struct wait_row),
	.is_large = true,
	.needs_times = false,
	.function_column = NULL,
	.tid_column = "tid",
	.time_column = "start_ns",
	.produce = produce_sleeps,
	.cell = sleep_cell,
};
