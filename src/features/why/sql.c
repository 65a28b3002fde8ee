#include "features/why/sql.h"

#include "features/locks/records.h"
#include "features/why/gathering.h"
#include "features/why/wakes.h"
#include "present/stacks.h"
#include "query/scan.h"

enum {
	COLUMN_PID,
	COLUMN_TID,
	COLUMN_TASK,
	COLUMN_START,
	COLUMN_DURATION,
	COLUMN_STACK,
	COLUMN_REASON,
	COLUMN_LOCK,
	COLUMN_STATE,
	COLUMN_WOKEN,
	COLUMN_WAKER_PID,
	COLUMN_WAKER_TID,
	COLUMN_WAKER_TASK,
	COLUMN_WAKER_STACK,
};

static const struct sql_column COLUMNS[] = {
	{"pid", "INTEGER"},
	{"tid", "INTEGER"},
	{SQL_TASK, "INTEGER"},
	{"start_ns", "INTEGER"},
	{"duration_ns", "INTEGER"},
	{"stack", "TEXT", "innermost first, as in 'lock < step < main'"},
	{"reason", "TEXT", "the system call, or the runtime's word"},
	{"lock", "TEXT"},
	{"state", "TEXT", "what it waited for, if no traced task woke it"},
	{"woken_ns", "INTEGER", "from then on it needed only a CPU"},
	{"waker_pid", "INTEGER"},
	{"waker_tid", "INTEGER"},
	{"waker_goroutine", "INTEGER"},
	{"waker_stack", "TEXT"},
	{0},
};

// What is not known is 0.
struct party {
	uint32_t pid, tid;
	uint64_t task_id;
};

// Its extra bytes are the two stacks, as text.
struct row {
	struct row_head head;
	struct party waiter, waker;
	uint64_t start_ns, end_ns, woken_ns;
	const char *reason, *state;
	uint32_t lock;
};

static struct party party_of(const struct history *history, uint32_t index, uint64_t time_ns)
{
	if (index == NO_INDEX)
		return (struct party){0};
	const struct actor *actor = &history->actors.items[index];
	uint32_t thread = history_thread_at(history, index, time_ns);
	return (struct party){
		.pid = history->trace->processes.items[actor->process].pid,
		.tid = thread == NO_INDEX ? 0 : history->trace->threads.items[thread].tid,
		.task_id = actor->task_id,
	};
}

static void append_stack(byte_vec *extra, const struct history *history, uint32_t stack)
{
	AUTO_FREE char *line =
		stack ? stack_line(history->trace, history->stacks.frames.items, stack) : must_strdup("");
	bytes_append(extra, line, strlen(line) + 1);
}

static bool add_row(struct scan *scan, const struct history *history, uint32_t actor, const struct spell *spell)
{
	struct wake wake = wake_of(history, actor, spell);
	struct row row = {
		.waiter = party_of(history, history_tenant_at(history, actor, spell->start_ns), spell->start_ns),
		.waker = party_of(history, wake.waker, wake.time_ns),
		.start_ns = spell->start_ns,
		.end_ns = spell->end_ns,
		.woken_ns = wake.time_ns,
		.reason = spell->reason,
		.state = wake.waker == NO_INDEX ? state_name(wake.state) : NULL,
		.lock = spell->lock,
	};
	AUTO_VEC byte_vec extra = {0};
	append_stack(&extra, history, scan_uses(scan, COLUMN_STACK) ? spell->stack : 0);
	append_stack(&extra, history, scan_uses(scan, COLUMN_WAKER_STACK) ? wake.stack : 0);
	return scan_add(scan, &row, cursor_over(extra.items, extra.count), NO_INDEX, spell->start_ns);
}

static void add_rows(struct scan *scan, const struct history *history)
{
	AUTO_FREE bool *threads = filter_match_threads(&scan->filter->threads, scan->trace);
	for (uint32_t actor = 0; actor < history->actors.count; actor++) {
		VEC_EACH(spell, &history->actors.items[actor].spells) {
			if (spell->kind != SPELL_ASLEEP && spell->kind != SPELL_BLOCKED)
				continue;
			uint32_t thread = history_thread_at(history, actor, spell->start_ns);
			bool is_shown = !scan->filter->threads.count || (thread != NO_INDEX && threads[thread]);
			if (is_shown && !add_row(scan, history, actor, spell))
				return;
		}
	}
}

static void produce(struct scan *scan)
{
	AUTO(history_deinit) struct history history;
	history_init(&history, scan->trace);
	if (error_discard(history_gather(&history, scan->filter->from_ns, scan->filter->to_ns)))
		trace_mark_damaged(scan->trace, 0, "it has more waits than weft holds at once without --from and --to");
	else
		add_rows(scan, &history);
	scan_note_walk(scan, calls_summary_of_end(scan->trace));
}

static void cell_stack(sqlite3_context *result, struct cursor extra, bool is_wakers)
{
	const char *line = cursor_string(&extra);
	if (is_wakers)
		line = cursor_string(&extra);
	if (*line)
		cell_new_text(result, must_strdup(line));
}

static void cell(const struct scan *scan, const void *head, struct cursor extra, int column, sqlite3_context *result)
{
	const struct row *row = head;
	const struct party *party = column < COLUMN_WAKER_PID ? &row->waiter : &row->waker;
	switch (column) {
	case COLUMN_PID:
	case COLUMN_WAKER_PID:
		return cell_id(result, party->pid);
	case COLUMN_TID:
	case COLUMN_WAKER_TID:
		return cell_id(result, party->tid);
	case COLUMN_TASK:
	case COLUMN_WAKER_TASK:
		return cell_id(result, (int64_t)party->task_id);
	case COLUMN_START:
		return cell_number(result, row->start_ns);
	case COLUMN_DURATION:
		return cell_number(result, row->end_ns - row->start_ns);
	case COLUMN_REASON:
		return cell_text(result, row->reason);
	case COLUMN_LOCK:
		if (row->lock != NO_INDEX)
			cell_new_text(result, lock_name(scan->trace, row->lock));
		return;
	case COLUMN_STATE:
		return cell_text(result, row->state);
	case COLUMN_WOKEN:
		return cell_number(result, row->woken_ns);
	default:
		return cell_stack(result, extra, column == COLUMN_WAKER_STACK);
	}
}

static const struct sql_table TABLE = {
	.name = "waits",
	.help = "One row for each wait of a thread or a goroutine, with who ended it, from 'record --waits'",
	.columns = COLUMNS,
	.row_size = sizeof(struct row),
	.is_large = true,
	.time_column = "start_ns",
	.produce = produce,
	.cell = cell,
};

const struct query_hooks why_query_hooks = {.table = &TABLE, .listed_after = "sched"};
