// Numbers the stacks that the agent has unwound.
#pragma once

#include "capture/code_views.h"
#include "capture/sink.h"

// The trace's number for the stack, plus one. `pcs` are return addresses, innermost first.
uint32_t stacks_number(struct sink *sink, struct code_views *code, const uint64_t *pcs, size_t count);
