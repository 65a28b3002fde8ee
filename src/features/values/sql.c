#include "features/values/sql.h"

#include <inttypes.h>

#include "features/values/records.h"
#include "model/instant.h"
#include "present/fields.h"
#include "query/calls.h"
#include "query/scan.h"

// The first group of arguments is in *, and the second is not.
enum {
	ARGUMENT_GROUP = 6,
};

// clang-format off
#define FIRST_ARGUMENTS {"arg0", ""}, {"arg1", ""}, {"arg2", ""}, {"arg3", ""}, {"arg4", ""}, {"arg5", ""}
#define FURTHER_ARGUMENTS \
	{"arg6", SQL_HIDDEN, "and so on to arg11; not in *"}, {"arg7", SQL_HIDDEN}, {"arg8", SQL_HIDDEN}, \
	{"arg9", SQL_HIDDEN}, {"arg10", SQL_HIDDEN}, {"arg11", SQL_HIDDEN}
// clang-format on

static void field_cell(sqlite3_context *result, const struct fields *fields, int index)
{
	struct datum datum = fields_get(fields, (size_t)index).datum;
	if (datum.name)
		cell_text(result, datum.name);
	else if (datum.text)
		cell_new_text(result, datum_string(&datum));
	else if (datum.type == DATUM_UNKNOWN || datum.type == DATUM_STRING)
		sqlite3_result_null(result);
	else if (datum.type == DATUM_POINTER)
		cell_new_text(result, must_format("0x%" PRIx64, datum.number));
	else if (datum.type == DATUM_FLOAT)
		sqlite3_result_double(result, datum.real);
	else if (datum.type != DATUM_SIGNED && datum.number > INT64_MAX)
		cell_new_text(result, must_format("%" PRIu64, datum.number));
	else
		sqlite3_result_int64(result, (int64_t)datum.number);
}

static void description_cell(sqlite3_context *result, const struct fields *fields)
{
	if (fields->count)
		cell_new_text(result, fields_describe(fields));
}

enum call_column {
	CALL_RESULT = ARGUMENT_GROUP,
	CALL_DESCRIBED,
	CALL_FURTHER_ARGUMENTS,
};

static const struct sql_column CALL_COLUMNS[] = {
	FIRST_ARGUMENTS,
	{"result", ""},
	{"args", "TEXT", "all arguments, as replay shows them"},
	FURTHER_ARGUMENTS,
	{0},
};

static void call_cell(const struct trace *trace, uint32_t function, const struct call_payloads *payloads, int column,
		      sqlite3_context *result)
{
	enum payload_role role = column == CALL_RESULT ? PAYLOAD_OF_EXIT : PAYLOAD_OF_ENTRY;
	struct fields fields = fields_of(trace, role, function, payloads);
	if (column < CALL_RESULT)
		field_cell(result, &fields, column);
	else if (column == CALL_RESULT)
		field_cell(result, &fields, 0);
	else if (column == CALL_DESCRIBED)
		description_cell(result, &fields);
	else
		field_cell(result, &fields, ARGUMENT_GROUP + column - CALL_FURTHER_ARGUMENTS);
}

enum hit_column {
	HIT_NAME,
	HIT_PID,
	HIT_TID,
	HIT_TIME,
	HIT_ARGUMENTS,
	HIT_DESCRIBED = HIT_ARGUMENTS + ARGUMENT_GROUP,
	HIT_FURTHER_ARGUMENTS,
	HIT_TASK = HIT_FURTHER_ARGUMENTS + ARGUMENT_GROUP,
	HIT_CALL,
};

static const struct sql_column HIT_COLUMNS[] = {
	{"name", "TEXT", "PROVIDER:NAME"},
	{"pid", "INTEGER"},
	{"tid", "INTEGER"},
	{"time_ns", "INTEGER"},
	FIRST_ARGUMENTS,
	{"args", "TEXT"},
	FURTHER_ARGUMENTS,
	{SQL_TASK, "INTEGER"},
	{"call_id", "INTEGER", "of the call that it is in"},
	{0},
};

struct hit_row {
	struct row_head head;
	struct task task;
	int64_t call_id; // or 0
	uint64_t time_ns;
	uint32_t probe, thread;
	struct row_payloads payloads;
};

struct gatherer {
	struct call_visitor visitor;
	struct scan *scan;
};

static void add_hit(struct call_visitor *visitor, const struct event_context *now)
{
	struct scan *scan = ((struct gatherer *)visitor)->scan;
	struct instant instant;
	if (now->event->kind != EVENT_STATIC_PROBE || !instant_from_event(&instant, scan->trace, now))
		return;
	const struct call *hit = &instant.call;
	struct hit_row row = {
		.task = hit->task,
		.call_id = hit->frame ? call_id_of_shown(hit->frame, hit->outermost) : 0,
		.time_ns = hit->time_ns,
		.probe = hit->function,
		.thread = hit->thread,
	};
	struct cursor extra = row_payloads_pack(&row.payloads, hit->payloads);
	visitor->done |= !scan_add(scan, &row, extra, hit->thread, hit->time_ns);
}

static void produce_hits(struct scan *scan)
{
	struct gatherer gatherer = {.visitor = {.on_event = add_hit}, .scan = scan};
	if (trace_values(scan->trace)->static_probes.count)
		scan_note_walk(scan, calls_walk(scan->trace, scan->filter, &gatherer.visitor));
}

static void hit_cell(const struct scan *scan, const void *bytes, struct cursor extra, int column,
		     sqlite3_context *result)
{
	const struct hit_row *row = bytes;
	const struct trace *trace = scan->trace;
	switch (column) {
	case HIT_NAME:
		return cell_text(result, trace_values(trace)->static_probes.items[row->probe]);
	case HIT_PID:
		return cell_number(result, trace_pid_of(trace, row->thread));
	case HIT_TID:
		return cell_number(result, trace->threads.items[row->thread].tid);
	case HIT_TIME:
		return cell_number(result, row->time_ns);
	case HIT_TASK:
		return cell_task(result, row->task);
	case HIT_CALL:
		return cell_id(result, row->call_id);
	default:
		break;
	}
	struct call_payloads payloads = row_payloads_unpack(row->payloads, extra);
	struct fields fields = fields_of(trace, PAYLOAD_OF_INSTANT, row->probe, &payloads);
	if (column < HIT_DESCRIBED)
		field_cell(result, &fields, column - HIT_ARGUMENTS);
	else if (column == HIT_DESCRIBED)
		description_cell(result, &fields);
	else
		field_cell(result, &fields, ARGUMENT_GROUP + column - HIT_FURTHER_ARGUMENTS);
}

static const struct sql_table PROBES_TABLE = {
	.name = "probes",
	.help = "One row for each hit of a static probe",
	.columns = HIT_COLUMNS,
	.row_size = sizeof(struct hit_row),
	.is_large = true,
	.tid_column = "tid",
	.time_column = "time_ns",
	.produce = produce_hits,
	.cell = hit_cell,
};

const struct query_hooks values_query_hooks = {
	.table = &PROBES_TABLE,
	.listed_after = "calls",
	.payload_columns = CALL_COLUMNS,
	.payload_cell = call_cell,
};
