#include "features/go/sql.h"

#include <string.h>

#include "present/identity.h"
#include "query/scan.h"

enum {
	COLUMN_ID,
	COLUMN_PID,
	COLUMN_START,
	COLUMN_END,
	COLUMN_RUNNING,
	COLUMN_RUNNABLE,
	COLUMN_BLOCKED,
	// The rest are not numbers.
	COLUMN_FUNCTION,
	COLUMN_CREATOR,
	COLUMN_LABELS,
};

static const struct sql_column COLUMNS[] = {
	[COLUMN_ID] = {"id", "INTEGER"},
	[COLUMN_PID] = {"pid", "INTEGER"},
	[COLUMN_START] = {"start_ns", "INTEGER"},
	[COLUMN_END] = {"end_ns", "INTEGER"},
	[COLUMN_RUNNING] = {"running_ns", "INTEGER"},
	[COLUMN_RUNNABLE] = {"runnable_ns", "INTEGER"},
	[COLUMN_BLOCKED] = {"blocked_ns", "INTEGER"},
	[COLUMN_FUNCTION] = {"function", "TEXT"},
	[COLUMN_CREATOR] = {"created_by", "TEXT"},
	[COLUMN_LABELS] = {"labels", "TEXT", "as in 'role=server zone=a'"},
	{0},
};

// Its extra bytes are the labels.
struct goroutine_row {
	struct row_head head;
	uint64_t numbers[COLUMN_FUNCTION];
	uint32_t function, creator;
};

static bool add_row(struct scan *scan, const struct life *life, bool has_states)
{
	const struct identity *who = &life->who;
	struct goroutine_row row = {
		.numbers[COLUMN_ID] = who->id,
		.numbers[COLUMN_PID] = scan->trace->processes.items[who->process].pid,
		.numbers[COLUMN_START] = life->start_ns,
		.numbers[COLUMN_END] = life->end_ns,
		.numbers[COLUMN_RUNNING] = life->running_ns,
		.numbers[COLUMN_RUNNABLE] = has_states ? life->runnable_ns : UINT64_MAX,
		.numbers[COLUMN_BLOCKED] = has_states ? life->blocked_ns : UINT64_MAX,
		.function = who->is_borrower ? NO_INDEX : who->function,
		.creator = who->creator,
	};
	AUTO_FREE char *labels = identity_labels(who);
	return scan_add(scan, &row, cursor_over(labels, strlen(labels) + 1), NO_INDEX, 0);
}

static void produce(struct scan *scan)
{
	AUTO(lives_deinit) struct lives lives;
	struct call_visitor *visitor = lives_init(&lives, scan->trace, scan->filter);
	scan_note_walk(scan, calls_walk(scan->trace, scan->filter, visitor));
	VEC_EACH(life, &lives.lives)
		if (life->who.shown && !add_row(scan, life, lives.has_states))
			return;
}

static void cell(const struct scan *scan, const void *bytes, struct cursor extra, int column, sqlite3_context *result)
{
	const struct goroutine_row *row = bytes;
	switch (column) {
	case COLUMN_FUNCTION:
		return cell_text(result, identity_function_name(scan->trace, row->function));
	case COLUMN_CREATOR:
		return cell_text(result, identity_function_name(scan->trace, row->creator));
	case COLUMN_LABELS:
		return cell_new_text(result, must_strdup(cursor_string(&extra)));
	default:
		return cell_number(result, row->numbers[column]);
	}
}

static const struct sql_table TABLE = {
	.name = "goroutines",
	.help = "One row for each goroutine",
	.columns = COLUMNS,
	.row_size = sizeof(struct goroutine_row),
	.produce = produce,
	.cell = cell,
};

const struct query_hooks go_query_hooks = {
	.table = &TABLE,
	.listed_after = "threads",
};
