#include "present/jsonl.h"

#include "base/units.h"
#include "model/cuts.h"
#include "model/hooks.h"
#include "model/instant.h"
#include "present/fields.h"

struct writer {
	struct call_visitor visitor;
	struct trace *trace;
	FILE *out;
};

// All are strings, so that a column has one type however a database samples the file.
static void write_fields(struct json *json, const char *key, struct fields fields)
{
	json_open(json, key, '[');
	for (size_t i = 0; i < fields.count; i++) {
		struct datum datum = fields_get(&fields, i).datum;
		AUTO_FREE char *text = NULL;
		if (datum.text)
			text = datum_string(&datum);
		else if (datum.type != DATUM_UNKNOWN && datum.type != DATUM_STRING)
			text = datum_describe(&datum);
		json_string(json, NULL, text);
	}
	json_close(json, ']');
}

// `instant` is the name of one, or NULL for a call.
static void write_row(struct writer *writer, const struct call *call, const char *instant, uint64_t start_ns)
{
	struct trace *trace = writer->trace;
	const struct trace_thread *thread = &trace->threads.items[call->thread];
	const char *call_type = call->inherited ? "inherited" : "call";
	uint64_t task_id = task_runtime_id(call->task);
	AUTO_FREE char *program = trace_program_name(trace, thread->process);
	struct json row = json_inline(writer->out);
	struct json *json = &row;
	json_open(json, NULL, '{');
	json_string(json, "type", instant ? "probe" : call_type);
	json_string(json, "host", trace->start.host);
	json_string(json, "process", program);
	json_number(json, "pid", trace_pid_of(trace, call->thread));
	json_number(json, "tid", thread->tid);
	json_optional(json, task_terms()->noun, task_id ? task_id : JSON_NULL);
	json_string(json, "time", label_moment(trace->start.wall_ns + start_ns).text);
	json_number(json, "start_ns", start_ns);
	json_string(json, "name", instant ? instant : trace_function_name(trace, call->function));
	json_string(json, "module", instant ? NULL : trace_module_name_of(trace, call->function));
	json_optional(json, "duration_ns", instant ? JSON_NULL : call->duration_ns);
	json_optional(json, "self_ns", instant ? JSON_NULL : call->self_ns);
	json_number(json, "depth", call->depth);
	json_bool(json, "recursive", call->recursive);
	json_string(json, "outcome", instant ? NULL : outcome_name(call->outcome));
	json_bool(json, "cut", cut_has_call(trace, call));
	json_optional(json, "whole_ns", cut_call_whole_ns(trace, call));
	write_fields(json, "args", fields_of_call(trace, instant ? PAYLOAD_OF_INSTANT : PAYLOAD_OF_ENTRY, call));
	write_fields(json, "results", instant ? (struct fields){0} : fields_of_call(trace, PAYLOAD_OF_EXIT, call));
	json_close(json, '}');
	putc_unlocked('\n', writer->out);
	writer->visitor.done |= ferror_unlocked(writer->out);
}

// Only a visitor that sees entries is told depths.
static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	(void)visitor, (void)call;
	return 0;
}

static void leave(struct call_visitor *visitor, const struct call *call)
{
	write_row((struct writer *)visitor, call, NULL, call->frame->start_ns);
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct writer *writer = (struct writer *)visitor;
	struct instant instant;
	if (instant_from_event(&instant, writer->trace, now))
		write_row(writer, &instant.call, instant.name, now->time_ns);
}

struct walk_summary jsonl_write(FILE *out, struct trace *trace, struct filter *filter)
{
	struct writer writer = {
		.visitor =
			{
				.enter = enter,
				.leave = leave,
				.wants_payloads = true,
				.on_event = instants_are_in(trace) ? on_event : NULL,
			},
		.trace = trace,
		.out = out,
	};
	return calls_walk(trace, filter, &writer.visitor);
}
