#include "present/jsonl.h"

#include "base/units.h"
#include "model/cuts.h"
#include "model/hooks.h"
#include "present/rows.h"

struct writer {
	struct row_sink sink;
	struct trace *trace;
	FILE *out;
};

static void write_fields(struct json *json, const char *key, struct fields fields)
{
	json_open(json, key, '[');
	for (size_t i = 0; i < fields.count; i++) {
		AUTO_FREE char *text = row_field_text(&fields, i);
		json_string(json, NULL, text);
	}
	json_close(json, ']');
}

static void write_sample_fields(struct json *json, struct trace *trace, const struct export_row *row)
{
	AUTO_VEC index_vec functions = {0};
	row_list_stack(trace, row, &functions);
	json_optional(json, "cpu_ns", row->sample ? row->sample->ns : JSON_NULL);
	json_open(json, "stack", '[');
	while (functions.count)
		json_string(json, NULL, trace_function_name(trace, VEC_POP(&functions)));
	json_close(json, ']');
}

static bool write_row(struct row_sink *sink, const struct export_row *row)
{
	struct writer *writer = (struct writer *)sink;
	struct trace *trace = writer->trace;
	const struct call *call = row->call;
	const struct trace_thread *thread = &trace->threads.items[call->thread];
	uint64_t task_id = task_runtime_id(call->task);
	struct json line = json_inline(writer->out);
	struct json *json = &line;
	json_open(json, NULL, '{');
	json_string(json, "type", row->type);
	json_string(json, "host", trace->start.host);
	json_string(json, "process", row->process);
	json_number(json, "pid", trace_pid_of(trace, call->thread));
	json_number(json, "tid", thread->tid);
	json_optional(json, task_terms()->noun, task_id ? task_id : JSON_NULL);
	json_string(json, "time", label_moment(trace->start.wall_ns + row->start_ns).text);
	json_number(json, "start_ns", row->start_ns);
	json_string(json, "name", row->name);
	json_string(json, "module", row->module);
	json_optional(json, "duration_ns", row->is_call ? call->duration_ns : JSON_NULL);
	json_optional(json, "self_ns", row->is_call ? call->self_ns : JSON_NULL);
	json_optional(json, "elapsed_ns", row->is_call ? call->elapsed_ns : JSON_NULL);
	json_number(json, "depth", call->depth);
	json_bool(json, "recursive", call->recursive);
	json_string(json, "outcome", row->is_call ? outcome_name(call->outcome) : NULL);
	json_bool(json, "cut", cut_has_call(trace, call));
	json_optional(json, "whole_ns", cut_call_whole_ns(trace, call));
	write_fields(json, "args", row_arguments(trace, row));
	write_fields(json, "results", row_results(trace, row));
	if (trace_has_samples(trace))
		write_sample_fields(json, trace, row);
	json_bool(json, "inlined", row->is_inlined);
	json_close(json, '}');
	putc_unlocked('\n', writer->out);
	return !ferror_unlocked(writer->out);
}

struct walk_summary jsonl_write(FILE *out, struct trace *trace, struct filter *filter)
{
	struct writer writer = {.sink = {.add = write_row}, .trace = trace, .out = out};
	return rows_walk(trace, filter, &writer.sink);
}
