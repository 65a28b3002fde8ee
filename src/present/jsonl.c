// One JSON object on a line for each call, with all that is needed to mix it with other machines' rows.
#include "base/units.h"
#include "features/values/hits.h"
#include "features/values/text.h"
#include "model/cuts.h"
#include "model/stacks.h"
#include "present/formats.h"

struct writer {
	struct call_visitor visitor;
	struct trace *trace;
	FILE *out;
};

// All are strings, so that a column has one type however a database samples the file.
static void write_values(struct json *json, const struct trace *trace, enum parameter_role role,
			 const struct call *call, bool any)
{
	struct trace_range parameters =
		any ? trace_parameters_of(trace, role, call->function) : (struct trace_range){0};
	json_open(json, role == ROLE_RESULT ? "results" : "args", '[');
	for (uint32_t i = 0; i < parameters.count; i++) {
		struct value value =
			value_at(trace, role == ROLE_RESULT ? call_results(call->values) : call_arguments(call->values),
				 parameters, i);
		AUTO_FREE char *text = value.text ? value_string(&value)
				       : value.type == VALUE_UNKNOWN || value.type == VALUE_STRING
					       ? NULL
					       : value_describe(&value);
		json_string(json, NULL, text);
	}
	json_close(json, ']');
}

static void write_row(struct writer *writer, const struct call *call, bool is_probe, uint64_t start_ns)
{
	struct trace *trace = writer->trace;
	const struct trace_thread *thread = &trace->threads.items[call->thread];
	const struct trace_process *process = &trace->processes.items[thread->process];
	struct json row = json_inline(writer->out);
	struct json *json = &row;
	AUTO_FREE char *program = trace_program_name(trace, thread->process);
	json_open(json, NULL, '{');
	json_string(json, "type", is_probe ? "probe" : call->inherited ? "inherited" : "call");
	json_string(json, "host", trace->start.host);
	json_string(json, "process", program);
	json_number(json, "pid", process->pid);
	json_number(json, "tid", thread->tid);
	json_optional(json, "goroutine", call->task_id ? call->task_id : JSON_NULL);
	json_string(json, "time", label_moment(trace->start.wall_ns + start_ns).text);
	json_number(json, "start_ns", start_ns);
	json_string(json, "name",
		    is_probe ? trace->markers.items[call->function] : trace_function_name(trace, call->function));
	json_string(json, "module",
		    is_probe ? NULL : trace->modules.items[trace->functions.items[call->function].module].name);
	json_optional(json, "duration_ns", is_probe ? JSON_NULL : call->duration_ns);
	json_optional(json, "self_ns", is_probe ? JSON_NULL : call->self_ns);
	json_number(json, "depth", call->depth);
	json_bool(json, "recursive", call->recursive);
	json_string(json, "outcome", is_probe ? NULL : outcome_name(call->outcome));
	json_bool(json, "cut", cut_has_call(trace, call));
	json_optional(json, "whole_ns", cut_call_whole_ns(trace, call));
	write_values(json, trace, is_probe ? ROLE_PROBE_ARGUMENT : ROLE_ARGUMENT, call, true);
	write_values(json, trace, ROLE_RESULT, call, !is_probe);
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
	write_row((struct writer *)visitor, call, false, call->frame->start_ns);
}

static void sight(struct call_visitor *visitor, const struct event_context *now)
{
	struct writer *writer = (struct writer *)visitor;
	struct call_values values;
	struct call hit;
	if (markers_describe_hit(writer->trace, now, &hit, &values))
		write_row(writer, &hit, true, hit.time_ns);
}

struct walk_summary jsonl_write(FILE *out, struct trace *trace, struct filter *filter)
{
	struct writer writer = {
		.visitor =
			{
				.enter = enter,
				.leave = leave,
				.wants_values = true,
				.sight = trace->markers.count ? sight : NULL,
			},
		.trace = trace,
		.out = out,
	};
	return calls_walk(trace, filter, &writer.visitor);
}
