// How sampled stacks and locks are shown. A stack is one of `frames`, plus one; or 0.
#pragma once

#include "cli/reading.h"

// An array of names, outermost first.
void stack_json(struct reading *reading, const char *key, const struct trace_frame *frames, uint32_t stack);
// One escaped line, innermost first, as in "lock < step < main". The caller frees it, as below.
char *stack_line(const struct reading *reading, const struct trace_frame *frames, uint32_t stack);
char *lock_name(const struct reading *reading, uint32_t lock);
