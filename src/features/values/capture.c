#include "features/values/capture.h"

#include "features/values/format.h"
#include "features/values/plan.h"
#include "features/values/point_ids.h"
#include "features/values/quick_path.h"

// How many the trace has.
struct value_records {
	uint32_t static_probes, enumerations;
};

static struct value_records *records_of(struct sink *sink)
{
	return FEATURE_STATE(sink, FEATURE_VALUES, value_records);
}

// Returns its number plus one, or 0.
static uint32_t describe_enumeration(struct sink *sink, struct enumeration *enumeration)
{
	if (!enumeration || !enumeration->enumerators.count)
		return 0;
	if (enumeration->trace_number)
		return enumeration->trace_number;
	uint32_t number = records_of(sink)->enumerations++;
	VEC_EACH(enumerator, &enumeration->enumerators)
		trace_write_enumerator(sink->writer, number, enumerator->value, enumerator->name);
	enumeration->trace_number = number + 1;
	return enumeration->trace_number;
}

static void describe_values(struct sink *sink, enum parameter_role role, uint32_t owner, const shape_vec *shapes)
{
	VEC_EACH(shape, shapes) {
		struct trace_parameter parameter = {
			.name = shape->name ? shape->name : "",
			.enumeration = describe_enumeration(sink, shape->enumeration),
			.type = shape->type,
			.size = shape->size,
			.word = shape->word,
		};
		trace_write_parameter(sink->writer, role, owner, &parameter);
	}
}

void values_describe_probes(struct sink *sink, const chosen_probe_vec *probes)
{
	for (struct value_records *records = records_of(sink); records->static_probes < probes->count;
	     records->static_probes++) {
		const struct chosen_probe *probe = &probes->items[records->static_probes];
		describe_values(sink, ROLE_PROBE_ARGUMENT, trace_write_static_probe(sink->writer, probe->name),
				&probe->shapes);
	}
}

static void describe_function(struct sink *sink, const struct module_table *table, uint32_t index, uint32_t number)
{
	bool has_arguments = sink->outline.start.features & RECORDED_ARGUMENTS;
	const struct function_values *values =
		has_arguments && table->plan ? value_plan_function(table->plan, index) : NULL;
	if (!values)
		return;
	describe_values(sink, ROLE_ARGUMENT, number, &values->arguments);
	describe_values(sink, ROLE_RESULT, number, &values->results);
	sink_use_quick_path(sink, values_transcribe_quickly);
}

static void encode(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	event->value = point.count;
	for (size_t i = 0; i < point.count; i++)
		bytes_sleb(event->more, (int64_t)point.values[i]);
	bytes_append(event->more, at->thread->bytes.items, at->thread->bytes.count);
}

static void add_payload(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	event->kind = event->kind == EVENT_ENTER ? EVENT_ENTER_WITH : EVENT_EXIT_WITH;
	encode(at, point, event);
}

static bool translate(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	if (point.id != POINT_STATIC_PROBE || point.argument >= records_of(at->sink)->static_probes)
		return false;
	event->kind = EVENT_STATIC_PROBE;
	event->detail = point.argument;
	event->sp = point.sp + at->thread->sp_shift;
	encode(at, point, event);
	return true;
}

const struct capture_hooks values_capture_hooks = {
	.translate = translate,
	.add_payload = add_payload,
	.describe_function = describe_function,
};
