// Unwinds the stacks of another process, in place. A thread must stand still meanwhile.
#pragma once

#include "code/spots.h"
#include "target/remote.h"

#define MAX_LIVE_FRAMES 128

struct live_module {
	const struct binary *binary;
	uint64_t bias;
	uint64_t stubs_start, stubs_size;
};

// It starts zeroed, but for the first three.
struct live_unwinder {
	const struct remote *remote;
	uint64_t agent_start, agent_size;
	VEC(struct live_module) modules;
	struct spots spots;
	uint64_t page_address; // or 0
	uint8_t page[MACHINE_PAGE_SIZE];
};

struct live_frame {
	uint32_t module, function; // either may be NO_INDEX
	uint64_t address;          // within the instruction that it is at, in the program's own code
	uint64_t entry_sp;         // the stack pointer that its call began with, or 0 if that is unknown
};

struct live_stack {
	struct live_frame frames[MAX_LIVE_FRAMES]; // innermost first
	size_t count;
	bool is_whole;
	bool lacks_registers; // more of them might have led further
	bool has_handler;     // a signal's, whose stack may be another
};

void live_unwinder_deinit(struct live_unwinder *unwinder);
// `frame` needs a program counter and a stack pointer, and may need more.
void live_stack_take(struct live_stack *stack, struct live_unwinder *unwinder, struct unwind_frame frame);
