// The tables of calls and of static probes' hits.
#include <inttypes.h>

#include "features/values/hits.h"
#include "features/values/text.h"
#include "model/cuts.h"
#include "model/steps.h"
#include "query/tables.h"

#define FIRST_ARGUMENTS                                                                                                \
	{"arg0", ""}, {"arg1", ""}, {"arg2", ""}, {"arg3", ""}, {"arg4", ""},                                          \
	{                                                                                                              \
		"arg5", ""                                                                                             \
	}
#define FURTHER_ARGUMENTS                                                                                              \
	{"arg6", SQL_HIDDEN, "and so on to arg11; not in *"}, {"arg7", SQL_HIDDEN}, {"arg8", SQL_HIDDEN},              \
		{"arg9", SQL_HIDDEN}, {"arg10", SQL_HIDDEN},                                                           \
	{                                                                                                              \
		"arg11", SQL_HIDDEN                                                                                    \
	}

enum {
	ARGUMENT_GROUP = 6,
	// A part that has gathered so many rows leaves its stretch to be streamed.
	MAX_PART_SIZE = 4 << 20,
};

enum call_column {
	CALL_ID,
	CALL_PARENT,
	CALL_FUNCTION,
	CALL_MODULE,
	CALL_PID,
	CALL_TID,
	CALL_GOROUTINE,
	CALL_START,
	CALL_DURATION,
	CALL_SELF,
	CALL_DEPTH,
	CALL_OUTCOME,
	CALL_ARGUMENTS,
	CALL_RESULT = CALL_ARGUMENTS + ARGUMENT_GROUP,
	CALL_DESCRIBED,
	CALL_FURTHER_ARGUMENTS,
	CALL_END = CALL_FURTHER_ARGUMENTS + ARGUMENT_GROUP,
	CALL_RECURSIVE,
	CALL_PARKED,
	CALL_OFF_CPU,
	CALL_CUT,
	CALL_WHOLE_START,
	CALL_WHOLE,
};

static const struct sql_column CALL_COLUMNS[] = {
	{"id", "INTEGER"},
	{"parent_id", "INTEGER"},
	{"function", "TEXT"},
	{"module", "TEXT"},
	{"pid", "INTEGER"},
	{"tid", "INTEGER"},
	{"goroutine", "INTEGER"},
	{"start_ns", "INTEGER"},
	{"duration_ns", "INTEGER"},
	{"self_ns", "INTEGER"},
	{"depth", "INTEGER"},
	{"outcome", "TEXT"},
	FIRST_ARGUMENTS,
	{"result", ""},
	{"args", "TEXT", "all arguments, as replay shows them"},
	FURTHER_ARGUMENTS,
	{"end_ns", "INTEGER", "unlike duration_ns, with the probes' cost in it"},
	{"recursive", "INTEGER", "inside a call of the same function, and so not in report's total_ns"},
	{"parked_ns", "INTEGER"},
	{"off_cpu_ns", "INTEGER"},
	{"cut", "INTEGER", "it began before the snapshot, where start_ns and duration_ns begin"},
	{"whole_start_ns", "INTEGER", "when a call that is cut really began"},
	{"whole_ns", "INTEGER", "from then to end_ns"},
	{0}};

struct call_row {
	struct row_head head;
	int64_t parent_id; // or 0
	uint64_t task_id, start_ns, end_ns, duration_ns, self_ns, parked_ns, off_cpu_ns;
	uint32_t function, thread, depth, arguments_size;
	uint8_t outcome, recursive, argument_words, result_words;
};

struct gatherer {
	struct call_visitor visitor;
	struct scan *scan;
	struct row_batch *batch; // the scan's, or a part's own
	bool hides_calls;        // so that a call's parent may lie further out
};

static int64_t id_of_shown(const struct open_call *call, const struct open_call *first)
{
	while (call > first && !call->shown)
		call--;
	return call->shown ? call->id : 0;
}

static struct cursor add_values(struct call_row *row, const struct call_values *values)
{
	if (!values)
		return (struct cursor){0};
	row->arguments_size = values->arguments_size;
	row->argument_words = values->argument_words;
	row->result_words = values->result_words;
	return cursor_over(values->bytes.items, values->bytes.count);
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
	struct call_row row = {
		.head = {frame->id},
		.parent_id = 0,
		.task_id = call->task_id,
		.start_ns = frame->start_ns,
		.end_ns = call->time_ns,
		.duration_ns = call->duration_ns,
		.self_ns = call->self_ns,
		.parked_ns = call->parked_ns,
		.off_cpu_ns = call->off_cpu_ns,
		.function = call->function,
		.thread = call->thread,
		.depth = (uint32_t)(frame - first),
		.outcome = call->outcome,
		.recursive = call->recursive,
	};
	if (scan_uses(gatherer->scan, CALL_PARENT) && frame > first)
		row.parent_id = id_of_shown(frame - 1, first);
	for (const struct open_call *outer = first;
	     gatherer->hides_calls && scan_uses(gatherer->scan, CALL_DEPTH) && outer < frame; outer++)
		row.depth -= !outer->shown;
	row_batch_add(gatherer->batch, &row, sizeof(row), add_values(&row, call->values));
	continue_gathering(gatherer);
}

ALWAYS_INLINE void leave(struct call_visitor *visitor, const struct call *call)
{
	struct gatherer *gatherer = (struct gatherer *)visitor;
	if (!gatherer->scan->functions || UNLIKELY(gatherer->scan->functions[call->function])) {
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
		row->parent_id = row->parent_id < 0 ? ids[-1 - row->parent_id] : row->parent_id;
		row_batch_add(whole->batch, row, sizeof(*row),
			      cursor_over(row->head.extra_size ? batch->extra.items + row->head.extra_offset : NULL,
					  row->head.extra_size));
		continue_gathering(whole);
	}
	row_batch_deinit(part->batch);
	free(part->batch);
	free(part);
}

static void produce_calls(struct scan *scan)
{
	struct trace *trace = scan->reading->trace;
	struct filter *filter = &scan->reading->filter;
	struct gatherer gatherer = {
		.visitor = {.leave = leave, .run_ordinary = run_ordinary, .split = split, .merge = merge},
		.scan = scan,
		.batch = &scan->batch,
		.hides_calls = filter->only.count || filter->never.count || filter->under.count ||
			       filter->threads.count || filter_picks_goroutines(filter) || trace->roots.count,
	};
	gatherer.visitor.wants_values = scan->columns % (1 << CALL_END) >> CALL_ARGUMENTS;
	// A checkpoint does not say where the calls that are open there began.
	bool uses_ids = scan_uses(scan, CALL_ID) || scan_uses(scan, CALL_PARENT) || scan->uses_row_ids;
	gatherer.visitor.wants_beginnings = uses_ids || gatherer.visitor.wants_values;
	gatherer.visitor.starts_from_ns = scan_uses(scan, CALL_PARENT) ? 0 : scan->from_ns;
	gatherer.visitor.starts_to_ns = scan->to_ns == UINT64_MAX || scan_uses(scan, CALL_PARENT) ? 0 : scan->to_ns;
	scan_note_walk(scan, calls_walk(trace, filter, &gatherer.visitor));
}

static void value_cell(sqlite3_context *result, struct value value)
{
	if (value.name)
		cell_text(result, value.name);
	else if (value.text)
		cell_new_text(result, value_string(&value));
	else if (value.type == VALUE_POINTER)
		cell_new_text(result, must_format("0x%" PRIx64, value.number));
	else if (value.type == VALUE_FLOAT)
		sqlite3_result_double(result, value.real);
	else if (value.type != VALUE_SIGNED && value.type != VALUE_STRING && value.number > INT64_MAX)
		cell_new_text(result, must_format("%" PRIu64, value.number));
	else if (value.type != VALUE_UNKNOWN && value.type != VALUE_STRING)
		sqlite3_result_int64(result, (int64_t)value.number);
}

// `number` is negative for all of them as text.
static void argument_cell(const struct trace *trace, const struct call_row *row, struct cursor extra,
			  enum parameter_role role, int number, sqlite3_context *result)
{
	struct trace_range parameters = trace_parameters_of(trace, role, row->function);
	struct captured captured = {row->argument_words, cursor_slice(&extra, row->arguments_size)};
	if (role == ROLE_RESULT)
		captured = (struct captured){row->result_words, extra};
	if (number >= 0)
		value_cell(result, value_at(trace, captured, parameters, (size_t)number));
	else if (parameters.count)
		cell_new_text(result, values_describe(trace, captured, parameters));
}

static void id_cell(sqlite3_context *result, int64_t id)
{
	if (id)
		sqlite3_result_int64(result, id);
}

static void call_cell(const struct scan *scan, const void *bytes, struct cursor extra, int column,
		      sqlite3_context *result)
{
	const struct call_row *row = bytes;
	const struct trace *trace = scan->reading->trace;
	const struct trace_function *function = &trace->functions.items[row->function];
	switch (column) {
	case CALL_ID:
		return id_cell(result, row->head.id);
	case CALL_PARENT:
		return id_cell(result, row->parent_id);
	case CALL_FUNCTION:
		return cell_text(result, function->name);
	case CALL_MODULE:
		return cell_text(result, trace->modules.items[function->module].name);
	case CALL_PID:
		return cell_number(result, trace_pid_of(trace, row->thread));
	case CALL_TID:
		return cell_number(result, trace->threads.items[row->thread].tid);
	case CALL_GOROUTINE:
		return id_cell(result, (int64_t)row->task_id);
	case CALL_START:
		return cell_number(result, row->start_ns);
	case CALL_DURATION:
		return cell_number(result, row->duration_ns);
	case CALL_SELF:
		return cell_number(result, row->self_ns);
	case CALL_DEPTH:
		return cell_number(result, row->depth);
	case CALL_OUTCOME:
		return cell_text(result, outcome_name(row->outcome));
	case CALL_RESULT:
		return argument_cell(trace, row, extra, ROLE_RESULT, 0, result);
	case CALL_DESCRIBED:
		return argument_cell(trace, row, extra, ROLE_ARGUMENT, -1, result);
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
	default:
		argument_cell(trace, row, extra, ROLE_ARGUMENT,
			      column < CALL_RESULT ? column - CALL_ARGUMENTS
						   : column - CALL_FURTHER_ARGUMENTS + ARGUMENT_GROUP,
			      result);
	}
}

const struct sql_table calls_table = {
	.name = "calls",
	.help = "One row for each call, in no set order",
	.columns = CALL_COLUMNS,
	.row_size = sizeof(struct call_row),
	.is_large = true,
	.needs_times = true,
	.function_column = "function",
	.tid_column = "tid",
	.time_column = "start_ns",
	.produce = produce_calls,
	.cell = call_cell,
};

enum hit_column {
	HIT_NAME,
	HIT_PID,
	HIT_TID,
	HIT_TIME,
	HIT_ARGUMENTS,
	HIT_DESCRIBED = HIT_ARGUMENTS + ARGUMENT_GROUP,
	HIT_FURTHER_ARGUMENTS,
	HIT_GOROUTINE = HIT_FURTHER_ARGUMENTS + ARGUMENT_GROUP,
	HIT_CALL,
};

static const struct sql_column HIT_COLUMNS[] = {{"name", "TEXT", "PROVIDER:NAME"},
						{"pid", "INTEGER"},
						{"tid", "INTEGER"},
						{"time_ns", "INTEGER"},
						FIRST_ARGUMENTS,
						{"args", "TEXT"},
						FURTHER_ARGUMENTS,
						{"goroutine", "INTEGER"},
						{"call_id", "INTEGER", "of the call that it is in"},
						{0}};

static void sight_hit(struct call_visitor *visitor, const struct event_context *now)
{
	struct scan *scan = ((struct gatherer *)visitor)->scan;
	struct call_values values;
	struct call hit;
	if (!markers_describe_hit(scan->reading->trace, now, &hit, &values))
		return;
	struct call_row row = {
		.parent_id = hit.frame ? id_of_shown(hit.frame, now->stack->calls.items) : 0,
		.task_id = hit.task_id,
		.start_ns = hit.time_ns,
		.function = hit.function,
		.thread = hit.thread,
	};
	visitor->done |= !scan_add(scan, &row, add_values(&row, &values), hit.thread, hit.time_ns);
}

static void produce_hits(struct scan *scan)
{
	struct gatherer gatherer = {.visitor = {.sight = sight_hit}, .scan = scan};
	if (scan->reading->trace->markers.count)
		scan_note_walk(scan, calls_walk(scan->reading->trace, &scan->reading->filter, &gatherer.visitor));
}

static void hit_cell(const struct scan *scan, const void *bytes, struct cursor extra, int column,
		     sqlite3_context *result)
{
	const struct call_row *row = bytes;
	const struct trace *trace = scan->reading->trace;
	switch (column) {
	case HIT_NAME:
		return cell_text(result, trace->markers.items[row->function]);
	case HIT_PID:
		return cell_number(result, trace_pid_of(trace, row->thread));
	case HIT_TID:
		return cell_number(result, trace->threads.items[row->thread].tid);
	case HIT_TIME:
		return cell_number(result, row->start_ns);
	case HIT_DESCRIBED:
		return argument_cell(trace, row, extra, ROLE_PROBE_ARGUMENT, -1, result);
	case HIT_GOROUTINE:
		return id_cell(result, (int64_t)row->task_id);
	case HIT_CALL:
		return id_cell(result, row->parent_id);
	default:
		argument_cell(trace, row, extra, ROLE_PROBE_ARGUMENT,
			      column < HIT_DESCRIBED ? column - HIT_ARGUMENTS
						     : column - HIT_FURTHER_ARGUMENTS + ARGUMENT_GROUP,
			      result);
	}
}

const struct sql_table probes_table = {
	.name = "probes",
	.help = "One row for each hit of a static probe",
	.columns = HIT_COLUMNS,
	.row_size = sizeof(struct call_row),
	.is_large = true,
	.needs_times = false,
	.function_column = NULL,
	.tid_column = "tid",
	.time_column = "time_ns",
	.produce = produce_hits,
	.cell = hit_cell,
};
