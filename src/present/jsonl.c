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

// Every type of row has the same fields, so all are written from a call. Only its place is set for a sample.
struct row {
	const char *type, *name, *module;
	const struct call *call;
	uint64_t start_ns;
	bool is_instant;
	const struct cpu_sample *sample; // or NULL
};

static void write_sample_fields(struct json *json, struct trace *trace, const struct cpu_sample *sample)
{
	enum {
		MOST_FRAMES = 256
	};
	AUTO_VEC index_vec functions = {0};
	if (sample)
		cpu_sample_list_stack(sample, MOST_FRAMES, &functions);
	json_optional(json, "cpu_ns", sample ? sample->ns : JSON_NULL);
	json_open(json, "stack", '[');
	while (functions.count)
		json_string(json, NULL, trace_function_name(trace, VEC_POP(&functions)));
	json_close(json, ']');
}

static void write_row(struct writer *writer, const struct row *row)
{
	struct trace *trace = writer->trace;
	const struct call *call = row->call;
	const struct trace_thread *thread = &trace->threads.items[call->thread];
	bool is_call = !row->is_instant && !row->sample;
	enum payload_role role = row->is_instant ? PAYLOAD_OF_INSTANT : PAYLOAD_OF_ENTRY;
	uint64_t task_id = task_runtime_id(call->task);
	AUTO_FREE char *program = trace_program_name(trace, thread->process);
	struct json line = json_inline(writer->out);
	struct json *json = &line;
	json_open(json, NULL, '{');
	json_string(json, "type", row->type);
	json_string(json, "host", trace->start.host);
	json_string(json, "process", program);
	json_number(json, "pid", trace_pid_of(trace, call->thread));
	json_number(json, "tid", thread->tid);
	json_optional(json, task_terms()->noun, task_id ? task_id : JSON_NULL);
	json_string(json, "time", label_moment(trace->start.wall_ns + row->start_ns).text);
	json_number(json, "start_ns", row->start_ns);
	json_string(json, "name", row->name);
	json_string(json, "module", row->module);
	json_optional(json, "duration_ns", is_call ? call->duration_ns : JSON_NULL);
	json_optional(json, "self_ns", is_call ? call->self_ns : JSON_NULL);
	json_optional(json, "elapsed_ns", is_call ? call->elapsed_ns : JSON_NULL);
	json_number(json, "depth", call->depth);
	json_bool(json, "recursive", call->recursive);
	json_string(json, "outcome", is_call ? outcome_name(call->outcome) : NULL);
	json_bool(json, "cut", cut_has_call(trace, call));
	json_optional(json, "whole_ns", cut_call_whole_ns(trace, call));
	write_fields(json, "args", row->sample ? (struct fields){0} : fields_of_call(trace, role, call));
	write_fields(json, "results", is_call ? fields_of_call(trace, PAYLOAD_OF_EXIT, call) : (struct fields){0});
	if (trace_has_samples(trace))
		write_sample_fields(json, trace, row->sample);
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
	struct writer *writer = (struct writer *)visitor;
	struct row row = {
		.type = call->inherited ? "inherited" : "call",
		.name = trace_function_name(writer->trace, call->function),
		.module = trace_module_name_of(writer->trace, call->function),
		.call = call,
		.start_ns = call->frame->start_ns,
	};
	write_row(writer, &row);
}

static void add_sample(struct call_visitor *visitor, const struct cpu_sample *sample)
{
	struct writer *writer = (struct writer *)visitor;
	struct call place = {
		.thread = sample->thread,
		.task = sample->task,
		.depth = sample->call_count ? sample->calls[sample->call_count - 1].depth : 0,
	};
	struct row row = {.type = "sample", .call = &place, .start_ns = sample->time_ns, .sample = sample};
	if (sample->function != NO_INDEX) {
		row.name = trace_function_name(writer->trace, sample->function);
		row.module = trace_module_name_or_null(writer->trace, sample->function);
	}
	write_row(writer, &row);
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct writer *writer = (struct writer *)visitor;
	struct instant instant;
	if (!instant_from_event(&instant, writer->trace, now))
		return;
	struct row row = {
		.type = "probe",
		.name = instant.name,
		.call = &instant.call,
		.start_ns = now->time_ns,
		.is_instant = true,
	};
	write_row(writer, &row);
}

struct walk_summary jsonl_write(FILE *out, struct trace *trace, struct filter *filter)
{
	struct writer writer = {
		.visitor =
			{
				.enter = enter,
				.leave = leave,
				.sample = add_sample,
				.wants_payloads = true,
				.on_event = instants_are_in(trace) ? on_event : NULL,
			},
		.trace = trace,
		.out = out,
	};
	return calls_walk(trace, filter, &writer.visitor);
}
