// What a trace's records say of values: the static probes, and the parameters of those and of functions.
#pragma once

#include "features/values/format.h"
#include "trace/hooks.h"

struct trace_enumerator {
	uint64_t value;
	const char *name;
};

// Some consecutive items.
struct trace_range {
	uint32_t first, count;
};

struct value_records {
	VEC(const char *) static_probes; // their names
	VEC(struct trace_parameter) parameters;
	VEC(struct trace_range) parameter_lists;
	struct map list_by_owner;
	VEC(struct trace_enumerator) enumerators;
	VEC(struct trace_range) enumerations;
};

extern const struct trace_hooks values_trace_hooks;

static inline const struct value_records *trace_values(const struct trace *trace)
{
	return trace->features[FEATURE_VALUES];
}

// Of `parameters`. The owner is a function or a static probe.
struct trace_range trace_parameters_of(const struct trace *trace, enum parameter_role role, uint32_t owner);
