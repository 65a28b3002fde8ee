// The fields of a payload, such as a call's arguments, as some feature reads them.
#pragma once

#include "present/hooks.h"

// A zeroed one has none.
struct fields {
	size_t count;
	const struct trace *trace;
	const struct present_hooks *reader;
	struct payload_origin origin;
	struct payload payload;
};

// `number` is as in a payload_origin. `payloads` may be NULL, and then every field is unknown.
struct fields fields_of(const struct trace *trace, enum payload_role role, uint32_t number,
			const struct call_payloads *payloads);
// Past the last, a field is unknown.
struct field fields_get(const struct fields *fields, size_t index);

// As in `fd=3, path="a\n", mode=?`. Nothing in it needs escaping for a terminal. The caller frees it.
char *fields_describe(const struct fields *fields);
// An array, or null if there are none.
void fields_json(struct json *json, const char *key, const struct fields *fields);

static inline struct fields fields_of_call(const struct trace *trace, enum payload_role role, const struct call *call)
{
	return fields_of(trace, role, call->function, call->payloads);
}
