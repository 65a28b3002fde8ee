// How sampled stacks and locks are shown. A stack is one of `frames`, plus one; or 0.
#pragma once

#include "present/json.h"
#include "trace/reader.h"

// An array of names, outermost first.
void stack_json(struct json *json, struct trace *trace, const char *key, const struct trace_frame *frames,
		uint32_t stack);
// One escaped line, innermost first, as in "lock < step < main". The caller frees it, as below.
char *stack_line(struct trace *trace, const struct trace_frame *frames, uint32_t stack);
char *lock_name(struct trace *trace, uint32_t lock);
