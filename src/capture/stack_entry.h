// One frame of a stack that is about to be numbered.
#pragma once

#include "base/vec.h"

// A kernel's, a program's own, and an interpreter's.
#define MAX_STACK_ENTRIES (64 + 128 + 128)

struct stack_entry {
	uint32_t function; // the trace's number, or NO_INDEX
	uint32_t place;    // likewise but plus one, if it has one already; or 0
	uint64_t address;  // as a trace_place has it; or 0
};
