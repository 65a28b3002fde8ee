// Numbers the stacks that have been unwound.
#pragma once

#include "capture/code_views.h"
#include "capture/sink.h"

// The trace's number for the stack, plus one. `pcs` are return addresses, innermost first.
uint32_t stacks_number(struct sink *sink, struct code_views *code, const uint64_t *pcs, size_t count);
// The same for the trace's numbers of functions, or NO_INDEX.
uint32_t stacks_number_functions(struct sink *sink, const uint32_t *functions, size_t count);
