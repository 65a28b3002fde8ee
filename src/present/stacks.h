// How unwound stacks are shown. A stack is one of `frames`, plus one; or 0.
#pragma once

#include "model/cpu_sample.h"
#include "present/json.h"
#include "trace/reader.h"

// Whether it is the C library's or a language's, and so says little about where a program is. NO_INDEX is.
bool stack_function_is_library(struct trace *trace, uint32_t function);
// Whether it is neither that nor the program's entry point.
bool stack_function_is_own(struct trace *trace, uint32_t function);
bool stack_has_own_function(struct trace *trace, const struct trace_frame *frames, uint32_t stack);
// For people, with its mark if it is inlined. It takes NO_INDEX too. The caller frees it.
char *stack_short_name(struct trace *trace, uint32_t function);
// An array of names, outermost first. If any is inlined, KEY_inlined follows, which says that of each.
void stack_json_of(struct json *json, struct trace *trace, const char *key, const uint32_t *functions, size_t count);
void stack_json(struct json *json, struct trace *trace, const char *key, const struct trace_frame *frames,
		uint32_t stack);
// One escaped line, innermost first, as in "lock < step < main". The caller frees it.
char *stack_line(struct trace *trace, const struct trace_frame *frames, uint32_t stack);
// The innermost of the program's own functions in one of the trace's stacks, or the nearest to that. NULL for no stack.
const char *stack_own_function(struct trace *trace, uint32_t stack);
// Likewise for a sample's innermost functions, but not escaped. NULL if it has none.
char *stack_line_of_sample(struct trace *trace, const struct cpu_sample *sample, size_t most);
