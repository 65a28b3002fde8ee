// Numbers the locks and stacks that events refer to. The drain's lock is held.
#pragma once

#include "record/code_views.h"
#include "record/sink.h"

// The trace's number for the stack, plus one. `pcs` are return addresses, innermost first.
uint32_t stacks_number(struct sink *sink, struct code_views *code, const uint64_t *pcs, size_t count);
// The raw name of the function that `pc` returns to, or "".
const char *stacks_name_at(const struct code_views *code, uint64_t pc);

// NO_INDEX if none is known at the address.
static inline uint32_t locks_find(const struct code_views *code, uint64_t address)
{
	return map_get(&code->lock_by_address, address);
}

// A lock of another kind at the same address is forgotten. `stack` is where it is being used.
uint32_t locks_obtain(struct sink *sink, struct code_views *code, uint64_t address, enum lock_kind kind,
		      uint32_t stack);
// Names those that are variables. This reads debug files, so it comes last.
void locks_write_names(struct sink *sink);
