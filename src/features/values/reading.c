#include "features/values/reading.h"

#include <assert.h>

#include "features/values/decoding.h"

static bool has_static_probes(const struct trace *trace)
{
	return trace_values(trace)->static_probes.count > 0;
}

static const char *name_static_probe(const struct trace *trace, const struct event *event)
{
	const struct value_records *records = trace_values(trace);
	if (event->kind != EVENT_STATIC_PROBE || event->detail >= records->static_probes.count)
		return NULL;
	return records->static_probes.items[event->detail];
}

const struct model_hooks values_model_hooks = {
	.has_instants = has_static_probes,
	.name_instant = name_static_probe,
};

static struct trace_range parameters_of(const struct trace *trace, struct payload_origin origin)
{
	static const enum parameter_role roles[] = {
		[PAYLOAD_OF_ENTRY] = ROLE_ARGUMENT,
		[PAYLOAD_OF_EXIT] = ROLE_RESULT,
		[PAYLOAD_OF_INSTANT] = ROLE_PROBE_ARGUMENT,
	};
	return trace_parameters_of(trace, roles[origin.role], origin.number);
}

static size_t count_fields(const struct trace *trace, struct payload_origin origin)
{
	return parameters_of(trace, origin).count;
}

static struct field read_field(const struct trace *trace, struct payload_origin origin, struct payload payload,
			       size_t index)
{
	struct trace_range parameters = parameters_of(trace, origin);
	assert(index < parameters.count);
	const struct trace_parameter *parameter = &trace_values(trace)->parameters.items[parameters.first + index];
	return (struct field){.name = parameter->name, .datum = value_decode(trace, payload, parameter)};
}

const struct present_hooks values_present_hooks = {
	.count_fields = count_fields,
	.read_field = read_field,
	.span_categories = {[SPAN_INSTANT] = "probe"},
};

static const char *describe_condition(const struct trace *trace)
{
	if (!(trace->start.features & RECORDED_WHEN))
		return NULL;
	return "the trace has only what passed --when; other calls of those functions count as their callers' own time";
}

const struct command_hooks values_command_hooks = {
	.describe_condition = describe_condition,
};
