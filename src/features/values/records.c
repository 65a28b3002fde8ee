#include "features/values/records.h"

static uint64_t owner_key(uint64_t role, uint64_t owner)
{
	return owner * PARAMETER_ROLE_COUNT + role;
}

struct trace_range trace_parameters_of(const struct trace *trace, enum parameter_role role, uint32_t owner)
{
	const struct value_records *records = trace_values(trace);
	uint32_t list = map_get(&records->list_by_owner, owner_key(role, owner));
	return list == NO_INDEX ? (struct trace_range){0} : records->parameter_lists.items[list];
}

static struct trace_parameter parameter_in(const struct record *record)
{
	uint64_t type = record->numbers[2];
	uint64_t size = record->numbers[3];
	uint64_t word = record->numbers[4];
	bool is_known = type < VALUE_TYPE_COUNT && size >= 1 && size <= sizeof(uint64_t) && word <= UINT8_MAX;
	return (struct trace_parameter){
		.name = record_string(record, 0),
		.enumeration = (uint32_t)record->numbers[5],
		.type = is_known ? (uint8_t)type : VALUE_UNKNOWN,
		.size = (uint8_t)size,
		.word = (uint8_t)word,
	};
}

static bool read_parameter(const struct trace *trace, struct value_records *records, const struct record *record)
{
	uint64_t role = record->numbers[0];
	uint64_t owner = record->numbers[1];
	if (role >= PARAMETER_ROLE_COUNT)
		return true;
	size_t owner_count = role == ROLE_PROBE_ARGUMENT ? records->static_probes.count : trace->functions.count;
	if (owner >= owner_count || record->numbers[5] > records->enumerations.count)
		return false;

	uint32_t list = map_get(&records->list_by_owner, owner_key(role, owner));
	if (list == NO_INDEX) {
		list = (uint32_t)records->parameter_lists.count;
		map_put(&records->list_by_owner, owner_key(role, owner), list);
		VEC_PUSH(&records->parameter_lists, (struct trace_range){.first = (uint32_t)records->parameters.count});
	}
	// Those of one list are consecutive.
	if (list + 1 != records->parameter_lists.count)
		return false;
	VEC_PUSH(&records->parameters, parameter_in(record));
	VEC_LAST(&records->parameter_lists).count++;
	return true;
}

static bool read_enumerator(struct value_records *records, const struct record *record)
{
	uint64_t enumeration = record->numbers[0];
	if (enumeration == records->enumerations.count)
		VEC_PUSH(&records->enumerations, (struct trace_range){.first = (uint32_t)records->enumerators.count});
	if (!records->enumerations.count || enumeration + 1 != records->enumerations.count)
		return false;
	VEC_PUSH(&records->enumerators,
		 (struct trace_enumerator){.value = record->numbers[1], .name = record_string(record, 0)});
	VEC_LAST(&records->enumerations).count++;
	return true;
}

static bool read_record(struct trace *trace, const struct record *record)
{
	struct value_records *records = trace->features[FEATURE_VALUES];
	switch (record->type) {
	case RECORD_ENUMERATOR:
		return read_enumerator(records, record);
	case RECORD_PARAMETER:
		return read_parameter(trace, records, record);
	case RECORD_STATIC_PROBE:
		VEC_PUSH(&records->static_probes, record_string(record, 0));
		return true;
	default:
		return true;
	}
}

static void deinit_state(void *state)
{
	struct value_records *records = state;
	VEC_FREE(&records->static_probes);
	VEC_FREE(&records->parameters);
	VEC_FREE(&records->parameter_lists);
	map_deinit(&records->list_by_owner);
	VEC_FREE(&records->enumerators);
	VEC_FREE(&records->enumerations);
}

const struct trace_hooks values_trace_hooks = {
	.state_size = sizeof(struct value_records),
	.read_record = read_record,
	.deinit_state = deinit_state,
};
