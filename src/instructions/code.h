// A decoded function, and what decoding learns about its module's addresses.
#pragma once

#include "base/bitmap.h"
#include "base/vec.h"
#include "instructions/instruction.h"

// Addresses in a module's code that something other than their own function's branches knows about.
struct landmarks {
	struct bitmap roots;   // control certainly arrives here
	struct bitmap cases;   // a jump table of its own function leads here
	struct bitmap pins;    // the address is taken: as code or as data
	struct bitmap numbers; // in a file at a fixed address: some constant has this value, perhaps by chance
	struct bitmap guards;  // it is read or written as data
};

enum link_kind {
	LINK_TAIL,     // a jump with nothing left on the stack but the return address
	LINK_CONTINUE, // any other way for control to move on into another function's code
	LINK_RETURN,   // a jump straight to a return in its cold part, which is as good as returning
	LINK_IMPORT,   // a tail jump through a slot that the loader fills; `target` is the slot
};

enum link_probe {
	LINK_UNPROBED, // the target's entry probe says all that is needed
	LINK_FOLLOWED, // the target's exits will be seen
	LINK_BLIND,
};

struct link {
	uint64_t target;
	uint32_t offset; // of the jump
	uint8_t kind;
	uint8_t probe; // for the planner to set
	bool conditional;
};

typedef VEC(struct link) link_vec;

struct code {
	struct instruction *instructions;
	uint32_t instruction_count;
	link_vec links;
	const char *problem; // why no exit can be trusted to be found, or NULL
	bool has_hooks;      // system calls or stack switches that the agent must see, traced or not
	bool has_vital_hooks;
	bool irregular; // some of its bytes are not instructions
	uint32_t entry; // the offset at which a call has begun for good: after any check of the stack
	bool has_indirect_jump, has_indirect_tail, has_computed_jump;
	bool uses_thread_register; // it touches the register that probes find their thread by
};

// The offset at which its last instruction ends.
static inline uint32_t code_extent(const struct code *code)
{
	return code->instruction_count ? instruction_end(&code->instructions[code->instruction_count - 1]) : 0;
}

static inline bool code_covers(const struct code *code, uint64_t offset)
{
	return instruction_holding(code->instructions, code->instruction_count, offset) != NO_INDEX;
}
