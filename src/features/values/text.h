// Arguments and results as text, and as JSON.
#pragma once

#include "features/values/decoding.h"
#include "present/json.h"

// What ends a string that was cut.
#define CUT_MARK "\u2026"

// A string's bytes, with that mark if it was cut and \x00 for each NUL. The caller frees this and the next two.
char *value_string(const struct value *value);
// As C would write it, or ? if it is unknown.
char *value_describe(const struct value *value);
// As in `fd=3, path="a\n", mode=?`. Nothing in it needs escaping for a terminal.
char *values_describe(const struct trace *trace, struct captured captured, struct trace_range parameters);
void value_json(struct json *json, const char *key, const struct value *value);
// An array, or null if there are no parameters. Pointers are strings.
void values_json(struct json *json, const char *key, const struct trace *trace, struct captured captured,
		 struct trace_range parameters);
