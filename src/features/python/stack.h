// Weaves Python's frames into a stack of native ones. The drain's lock is held.
#pragma once

#include "capture/stacks.h"
#include "features/python/layout.h"

struct python_frame {
	uint32_t function; // the trace's number, or NO_INDEX
	uint32_t line;
	bool is_entry;
};

// It needs nothing more from its process.
struct python_stack {
	const struct known_module *module; // the interpreter's
	uint32_t count;
	bool is_whole;
	struct python_frame frames[PYTHON_FRAMES_OF_SAMPLE]; // innermost first
};

// From a walk's words. This reads the process, so it should follow them soon.
void python_stack_read(struct python_stack *stack, struct sink *sink, const struct code_views *code,
		       const uint64_t *words, size_t word_count);
// Puts each run of frames inside the native loop that runs it. Returns how many entries there are then.
size_t python_stack_weave(const struct python_stack *stack, const struct sink *sink, struct stack_entry *entries,
			  size_t count);
// For return addresses that may have a walk's words after them.
struct raw_stack python_split_values(const uint64_t *values, size_t count);
// A stack_extender, for a thread that the agent has seen in the interpreter before.
size_t python_extend_standing(const struct code_views *code, uint64_t area, uint64_t *values, size_t count);
