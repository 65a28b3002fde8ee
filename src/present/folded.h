// The folded stacks that flame graph tools read: `outer;inner VALUE`, one line for each stack.
#pragma once

#include "analysis/tree.h"
#include "present/json.h"

enum folded_value {
	FOLDED_SELF_NS,
	FOLDED_CALLS,
	FOLDED_CPU_NS,
	FOLDED_SAMPLES,
};

// The last two values need a trace with samples.
void folded_write(FILE *out, struct trace *trace, const struct tree *tree, enum folded_value value);
// The same stacks as the elements of an open array.
void folded_write_json(struct json *json, struct trace *trace, const struct tree *tree, enum folded_value value);
