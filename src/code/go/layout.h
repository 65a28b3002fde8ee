// Where the Go runtime keeps the fields that weft reads. The agent uses this too.
#pragma once

#include <stdint.h>

// No field that weft reads lies further into its structure.
#define GO_MAX_FIELD_END 1024

// Offsets in runtime.g, except the last two.
struct go_layout {
	uint32_t stack_top, closure, saved_sp, thread, status, id, wait_reason, creator_pc, start_pc, labels;
	uint32_t current; // in runtime.m: the goroutine that the thread runs
	uint32_t in_c;    // and whether that has called C
};
