#include "query/calls.h"

#include <assert.h>

#include "base/parallel.h"
#include "index/slowest.h"
#include "model/cuts.h"
#include "model/steps.h"
#include "query/hooks.h"
#include "query/scan.h"

enum {
	// A part that has gathered so many rows leaves its stretch to be streamed.
	MAX_PART_SIZE = 4 << 20,
	// SQLite says of no more than these whether a query uses them.
	MAX_COLUMNS = 63,
	// Each search for the slowest calls asks for so many times as many as the last, up to the second.
	RANKING_GROWTH = 8,
	LARGEST_RANKING = 1 << 19,
};

enum call_column {
	CALL_ID,
	CALL_PARENT,
	CALL_FUNCTION,
	CALL_MODULE,
	CALL_PID,
	CALL_TID,
	CALL_TASK,
	CALL_START,
	CALL_DURATION,
	CALL_SELF,
	CALL_DEPTH,
	CALL_OUTCOME,
	// The payloads' columns come here, and are not counted in these numbers.
	CALL_END,
	CALL_RECURSIVE,
	CALL_PARKED,
	CALL_OFF_CPU,
	CALL_CUT,
	CALL_WHOLE_START,
	CALL_WHOLE,
	CALL_ELAPSED,
};

#define FIRST_PAYLOAD_COLUMN CALL_END

static const struct sql_column CORE_COLUMNS[] = {
	[CALL_ID] = {"id", "INTEGER"},
	[CALL_PARENT] = {"parent_id", "INTEGER"},
	[CALL_FUNCTION] = {"function", "TEXT"},
	[CALL_MODULE] = {"module", "TEXT"},
	[CALL_PID] = {"pid", "INTEGER"},
	[CALL_TID] = {"tid", "INTEGER"},
	[CALL_TASK] = {SQL_TASK, "INTEGER"},
	[CALL_START] = {"start_ns", "INTEGER"},
	[CALL_DURATION] = {"duration_ns", "INTEGER"},
	[CALL_SELF] = {"self_ns", "INTEGER"},
	[CALL_DEPTH] = {"depth", "INTEGER"},
	[CALL_OUTCOME] = {"outcome", "TEXT"},
	[CALL_END] = {"end_ns", "INTEGER", "unlike duration_ns, with the probes' cost in it"},
	[CALL_RECURSIVE] = {"recursive", "INTEGER",
			    "inside a call of the same function, and so not in report's total_ns"},
	[CALL_PARKED] = {"parked_ns", "INTEGER"},
	[CALL_OFF_CPU] = {"off_cpu_ns", "INTEGER"},
	[CALL_CUT] = {"cut", "INTEGER", "it began before the snapshot, where start_ns and duration_ns begin"},
	[CALL_WHOLE_START] = {"whole_start_ns", "INTEGER", "when a call that is cut really began"},
	[CALL_WHOLE] = {"whole_ns", "INTEGER", "from then to end_ns"},
	[CALL_ELAPSED] = {"elapsed_ns", "INTEGER", "how long it took; duration_ns is how long it would take untraced"},
};

struct calls_table {
	struct sql_table table;
	struct sql_column columns[MAX_COLUMNS + 1];
	const struct query_hooks *payload_reader; // or NULL
	int payload_columns;
};

struct call_row {
	struct row_head head;
	int64_t parent_id; // or 0
	uint64_t task_id, start_ns, end_ns, duration_ns, elapsed_ns, self_ns, parked_ns, off_cpu_ns;
	uint32_t function, thread, depth;
	struct row_payloads payloads;
	uint8_t outcome;
	bool recursive;
};

struct gatherer {
	struct call_visitor visitor;
	struct scan *scan;
	struct row_batch *batch; // the scan's, or a part's own
	bool hides_calls;        // so that a call's parent may lie further out
};

struct cursor row_payloads_pack(struct row_payloads *row, const struct call_payloads *payloads)
{
	if (!payloads)
		return (struct cursor){0};
	*row = (struct row_payloads){
		.entry_size = payloads->entry_size,
		.entry_words = payloads->entry_words,
		.exit_words = payloads->exit_words,
	};
	return cursor_over(payloads->bytes.items, payloads->bytes.count);
}

struct call_payloads row_payloads_unpack(struct row_payloads row, struct cursor extra)
{
	return (struct call_payloads){
		.bytes = {.items = (uint8_t *)extra.at, .count = cursor_left(&extra)},
		.entry_size = row.entry_size,
		.entry_words = row.entry_words,
		.exit_words = row.exit_words,
	};
}

static void continue_gathering(struct gatherer *gatherer)
{
	if (gatherer->batch == &gatherer->scan->batch) {
		gatherer->visitor.done |= !scan_continue(gatherer->scan);
	} else if (gatherer->batch->rows.count + gatherer->batch->extra.count > MAX_PART_SIZE) {
		gatherer->visitor.excess = "a part has too many rows";
		gatherer->visitor.done = true;
	}
}

static void add_call(struct gatherer *gatherer, const struct call *call)
{
	const struct open_call *frame = call->frame;
	const struct open_call *first = call->outermost;
	if (call->inherited || gatherer->visitor.done || !scan_wants(gatherer->scan, call->thread, frame->start_ns))
		return;
	int64_t wanted_parent = gatherer->scan->test.parent_id;
	int64_t parent_id =
		scan_uses(gatherer->scan, CALL_PARENT) && frame > first ? call_id_of_shown(frame - 1, first) : 0;
	// A part does not know the ids of the calls that it began with.
	if (wanted_parent && parent_id >= 0 && parent_id != wanted_parent)
		return;
	struct call_row row = {
		.head = {frame->id},
		.parent_id = parent_id,
		.task_id = task_runtime_id(call->task),
		.start_ns = frame->start_ns,
		.end_ns = call->time_ns,
		.duration_ns = call->duration_ns,
		.elapsed_ns = call->elapsed_ns,
		.self_ns = call->self_ns,
		.parked_ns = call->parked_ns,
		.off_cpu_ns = call->off_cpu_ns,
		.function = call->function,
		.thread = call->thread,
		.depth = (uint32_t)(frame - first),
		.outcome = call->outcome,
		.recursive = call->recursive,
	};
	if (gatherer->hides_calls && scan_uses(gatherer->scan, CALL_DEPTH))
		for (const struct open_call *outer = first; outer < frame; outer++)
			row.depth -= !outer->shown;
	row_batch_add(gatherer->batch, &row, sizeof(row), row_payloads_pack(&row.payloads, call->payloads));
	continue_gathering(gatherer);
}

ALWAYS_INLINE void leave(struct call_visitor *visitor, const struct call *call)
{
	struct gatherer *gatherer = (struct gatherer *)visitor;
	const struct call_test *test = &gatherer->scan->test;
	if (test->functions && LIKELY(!test->functions[call->function]))
		return;
	bool has_id = call->id >= test->least_id && call->id <= test->most_id;
	if (has_id && call->duration_ns >= test->least_duration_ns && call->elapsed_ns >= test->least_elapsed_ns) {
		// Only a copy's address escapes, so nothing is put together for the calls that are left out.
		struct call wanted = *call;
		add_call(gatherer, &wanted);
	}
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, NULL, leave);
}

static struct call_visitor *split(const struct call_visitor *visitor)
{
	struct gatherer *part = NEW(struct gatherer);
	*part = *(const struct gatherer *)visitor;
	part->batch = NEW(struct row_batch);
	return &part->visitor;
}

static void merge(struct call_visitor *visitor, struct call_visitor *other, const int64_t *ids)
{
	struct gatherer *whole = (struct gatherer *)visitor;
	struct gatherer *part = (struct gatherer *)other;
	const struct row_batch *batch = part->batch;
	for (size_t at = 0; ids && !visitor->done && at < batch->rows.count; at += sizeof(struct call_row)) {
		struct call_row *row = (struct call_row *)(batch->rows.items + at);
		if (row->parent_id < 0)
			row->parent_id = ids[-1 - row->parent_id];
		row_batch_add(whole->batch, row, sizeof(*row), row_batch_extra(batch, &row->head));
		continue_gathering(whole);
	}
	row_batch_deinit(part->batch);
	free(part->batch);
	free(part);
}

// Returns false if no more rows are wanted.
static bool add_kept_call(struct scan *scan, const struct call_list *list, const struct kept_call *call)
{
	if (call->inherited)
		return true;
	struct call_row row = {
		.head = {call->id},
		.parent_id = call->parent_id,
		.task_id = call->task_id,
		.start_ns = call->start_ns,
		.end_ns = call->end_ns,
		.duration_ns = call->duration_ns,
		.elapsed_ns = call->elapsed_ns,
		.self_ns = call->self_ns,
		.parked_ns = call->parked_ns,
		.off_cpu_ns = call->off_cpu_ns,
		.function = call->function,
		.thread = call->thread,
		.depth = call->depth,
		.outcome = call->outcome,
		.recursive = call->recursive,
	};
	struct call_payloads payloads = payloads_unpack(kept_call_payloads(list, call));
	row_batch_add(&scan->batch, &row, sizeof(row), row_payloads_pack(&row.payloads, &payloads));
	return scan_continue(scan);
}

static bool is_in_list(const struct call_list *list, int64_t id)
{
	VEC_EACH(call, &list->calls)
		if (call->id == id)
			return true;
	return false;
}

// The query most likely stops within the first search, which the index answers at once.
static void produce_slowest(struct scan *scan)
{
	struct ranking ranking = {scan->test.functions, SLOWEST_KEPT, scan->order == ORDER_LONGEST_ELAPSED};
	AUTO(call_list_deinit) struct call_list first = {0};
	struct kept_call last;
	for (bool is_first = true;; is_first = false) {
		AUTO(call_list_deinit) struct call_list found = {0};
		search_slowest(scan->index, &ranking, &found);
		VEC_EACH(call, &found.calls) {
			if (is_first)
				call_list_copy(&first, &found, call);
			if ((is_first || !is_in_list(&first, call->id)) && !add_kept_call(scan, &found, call))
				return;
		}
		if (found.calls.count < ranking.count || !scan_pause(scan))
			return;
		last = VEC_LAST(&found.calls);
		ranking.after = is_first ? NULL : &last;
		ranking.count = MIN(ranking.count * RANKING_GROWTH, LARGEST_RANKING);
	}
}

// Returns false, having done nothing, if a walk on all cores would be quicker.
static bool produce_by_index(struct gatherer *gatherer)
{
	struct scan *scan = gatherer->scan;
	AUTO(call_list_deinit) struct call_list found = {0};
	AUTO_VEC index_vec replays = search_plan(scan->index, &scan->test, &found);
	if (replays.count > 1 && replays.count * usable_cores() > scan->index->stretches.count)
		return false;
	VEC_EACH(call, &found.calls)
		if (!add_kept_call(scan, &found, call))
			return true;
	for (size_t i = 0; i < replays.count && !gatherer->visitor.done; i++)
		index_replay(scan->index, replays.items[i], &gatherer->visitor);
	return true;
}

static bool uses_ids(const struct scan *scan)
{
	return scan_uses(scan, CALL_ID) || scan_uses(scan, CALL_PARENT) || scan->uses_row_ids;
}

static enum index_need need_of_index(const struct scan *scan)
{
	const struct call_test *test = &scan->test;
	bool picks_ids = test->parent_id || test->least_id != INT64_MIN || test->most_id != INT64_MAX;
	bool picks_calls = test->functions || test->tid >= 0 || test->least_duration_ns || test->least_elapsed_ns;
	bool has_window = test->from_ns || test->to_ns != UINT64_MAX;
	if (scan->order != ORDER_ANY || picks_ids)
		return INDEX_WORTH_BUILDING;
	if (!picks_calls && !has_window)
		return INDEX_UNUSED;
	// A walk can go straight to a window, unless it needs the ids of the calls that are open there.
	bool is_quick_anyway = has_window ? !uses_ids(scan) : scan->is_limited;
	return is_quick_anyway ? INDEX_IF_THERE : INDEX_WORTH_BUILDING;
}

static void produce_calls(struct scan *scan)
{
	const struct filter *filter = scan->filter;
	const struct calls_table *table = (const struct calls_table *)scan->table;
	bool picks_functions =
		filter->only.count || filter->never.count || filter->under.count || scan->trace->roots.count;
	struct gatherer gatherer = {
		.visitor = {.leave = leave, .run_ordinary = run_ordinary, .split = split, .merge = merge},
		.scan = scan,
		.batch = &scan->batch,
		.hides_calls = picks_functions || filter->threads.count || filter_picks_tasks(filter),
	};
	struct call_visitor *visitor = &gatherer.visitor;
	for (int i = 0; i < table->payload_columns; i++)
		visitor->wants_payloads |= scan_uses(scan, FIRST_PAYLOAD_COLUMN + i);
	if (scan->order != ORDER_ANY) {
		scan_note_index(scan);
		return produce_slowest(scan);
	}
	if (scan->index && produce_by_index(&gatherer))
		return scan_note_index(scan);

	// A checkpoint does not say where the calls that are open there began.
	visitor->wants_beginnings = uses_ids(scan) || visitor->wants_payloads;
	if (!scan_uses(scan, CALL_PARENT)) {
		visitor->starts_from_ns = scan->test.from_ns;
		visitor->starts_to_ns = scan->test.to_ns == UINT64_MAX ? 0 : scan->test.to_ns;
	}
	scan_note_walk(scan, calls_walk(scan->trace, scan->filter, visitor));
}

static void core_cell(const struct trace *trace, const struct call_row *row, enum call_column column,
		      sqlite3_context *result)
{
	const struct trace_function *function = &trace->functions.items[row->function];
	switch (column) {
	case CALL_ID:
		return cell_id(result, row->head.id);
	case CALL_PARENT:
		return cell_id(result, row->parent_id);
	case CALL_FUNCTION:
		return cell_text(result, function->name);
	case CALL_MODULE:
		return cell_text(result, trace->modules.items[function->module].name);
	case CALL_PID:
		return cell_number(result, trace_pid_of(trace, row->thread));
	case CALL_TID:
		return cell_number(result, trace->threads.items[row->thread].tid);
	case CALL_TASK:
		return cell_id(result, (int64_t)row->task_id);
	case CALL_START:
		return cell_number(result, row->start_ns);
	case CALL_DURATION:
		return cell_number(result, row->duration_ns);
	case CALL_ELAPSED:
		return cell_number(result, row->elapsed_ns);
	case CALL_SELF:
		return cell_number(result, row->self_ns);
	case CALL_DEPTH:
		return cell_number(result, row->depth);
	case CALL_OUTCOME:
		return cell_text(result, outcome_name(row->outcome));
	case CALL_END:
		return cell_number(result, row->end_ns);
	case CALL_RECURSIVE:
		return cell_number(result, row->recursive);
	case CALL_PARKED:
		return cell_number(result, row->parked_ns);
	case CALL_CUT:
		return cell_number(result, cut_has_id(trace, row->head.id));
	case CALL_WHOLE_START:
		return cell_number(result, cut_start_ns(trace, row->head.id));
	case CALL_WHOLE:
		return cell_number(result, cut_whole_ns(trace, row->head.id, row->end_ns));
	case CALL_OFF_CPU:
		return cell_number(result, trace->start.features & RECORDED_SCHED ? row->off_cpu_ns : UINT64_MAX);
	}
}

static void any_cell(const struct scan *scan, const void *bytes, struct cursor extra, int column,
		     sqlite3_context *result)
{
	const struct calls_table *table = (const struct calls_table *)scan->table;
	const struct call_row *row = bytes;
	if (column < FIRST_PAYLOAD_COLUMN)
		return core_cell(scan->trace, row, column, result);
	if (column >= FIRST_PAYLOAD_COLUMN + table->payload_columns)
		return core_cell(scan->trace, row, column - table->payload_columns, result);
	struct call_payloads payloads = row_payloads_unpack(row->payloads, extra);
	table->payload_reader->payload_cell(scan->trace, row->function, &payloads, column - FIRST_PAYLOAD_COLUMN,
					    result);
}

const struct sql_table *calls_table_build(void)
{
	static struct calls_table calls = {
		.table =
			{
				.name = "calls",
				.help = "One row for each call, in no set order",
				.columns = calls.columns,
				.row_size = sizeof(struct call_row),
				.is_large = true,
				.needs_times = true,
				.has_calls = true,
				.function_column = "function",
				.tid_column = "tid",
				.time_column = "start_ns",
				.id_column = "id",
				.parent_column = "parent_id",
				.duration_column = "duration_ns",
				.elapsed_column = "elapsed_ns",
				.need_of_index = need_of_index,
				.produce = produce_calls,
				.cell = any_cell,
			},
	};
	FEATURES_WITH(i, query, payload_columns) {
		assert(!calls.payload_reader);
		calls.payload_reader = FEATURES[i]->query;
		const struct sql_column *column = calls.payload_reader->payload_columns;
		for (; column->name; column++)
			calls.columns[FIRST_PAYLOAD_COLUMN + calls.payload_columns++] = *column;
	}
	assert(ARRAY_SIZE(CORE_COLUMNS) + calls.payload_columns <= MAX_COLUMNS);
	for (size_t i = 0; i < ARRAY_SIZE(CORE_COLUMNS); i++)
		calls.columns[i < FIRST_PAYLOAD_COLUMN ? i : i + calls.payload_columns] = CORE_COLUMNS[i];
	return &calls.table;
}
