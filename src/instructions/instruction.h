// What is kept of each instruction, on any machine.
#pragma once

#include "arch/machine.h"
#include "base/vec.h"

enum instruction_kind {
	KIND_PLAIN,
	KIND_PADDING, // does nothing, or is a breakpoint
	KIND_FIXED,   // must stay where it is, and falls through
	KIND_CALL,
	KIND_CALL_INDIRECT,
	KIND_SYSCALL,
	KIND_BRANCH,
	KIND_BRANCH_FIXED, // has no long form, or cannot move
	KIND_JUMP,
	KIND_JUMP_INDIRECT,
	KIND_RETURN,
	KIND_STOP, // never falls through, and must stay where it is
};

enum instruction_trait {
	TRAIT_RELATIVE = 1,      // `field` is the distance to its data
	TRAIT_TAKES_ADDRESS = 2, // and it only computes that address
	TRAIT_SP_LOAD = 4,       // replaces the stack pointer with a value that is not the frame pointer's
	TRAIT_SP_RESTORE = 8,    // recovers it from the frame pointer
	TRAIT_SPECULATIVE = 16,  // no known path leads to it, so it may be data
	// For a system call: hooked. For others: it begins or ends a change of stacks.
	TRAIT_HOOK = 32,
	// For a hooked system call: vital. For a change of stacks: the old one is kept. For a call: it never returns.
	// For a branch: it begins the call, so it must not skip the entry probe.
	TRAIT_STRONG = 64,
	// For an indirect jump: it may be a tail call. For a return: it lands an exception, so no call returns by it.
	TRAIT_MAY_LEAVE = 128,
};

struct instruction {
	uint32_t offset; // from the function's start
	uint8_t length, kind, traits;
	uint8_t field; // where in it the distance to its target or its data lies, or 0
};

typedef VEC(struct instruction) instruction_vec;

// The index of the instruction that starts at `offset`, or NO_INDEX.
uint32_t instruction_find(const struct instruction *instructions, uint32_t count, uint64_t offset);
// Likewise, for the one that has the byte at `offset`.
uint32_t instruction_holding(const struct instruction *instructions, uint32_t count, uint64_t offset);

static inline bool instruction_falls_through(const struct instruction *instruction)
{
	return instruction->kind < KIND_JUMP;
}

// The same, but false for a call that is known not to return.
static inline bool instruction_continues(const struct instruction *instruction)
{
	return instruction_falls_through(instruction) &&
	       !(instruction->kind == KIND_CALL && (instruction->traits & TRAIT_STRONG));
}

// Whether it is a return that also takes arguments off the stack.
static inline bool instruction_pops_arguments(const struct instruction *instruction)
{
	return instruction->kind == KIND_RETURN && machine_return_pops_arguments(instruction->length);
}

static inline bool instruction_is_call(const struct instruction *instruction)
{
	return instruction->kind == KIND_CALL || instruction->kind == KIND_CALL_INDIRECT;
}

static inline bool instruction_branches(const struct instruction *instruction)
{
	return instruction->kind >= KIND_BRANCH && instruction->kind <= KIND_JUMP;
}

static inline bool instruction_is_short_branch(const struct instruction *instruction)
{
	return instruction_branches(instruction) && machine_branch_is_short(instruction->length, instruction->field);
}

static inline uint32_t instruction_end(const struct instruction *instruction)
{
	return instruction->offset + instruction->length;
}

// Where the branch goes, or what the relative operand names. `bytes` and `address` are the function's.
static inline uint64_t instruction_target(const struct instruction *instruction, const uint8_t *bytes, uint64_t address)
{
	bool is_short = instruction_is_short_branch(instruction);
	int64_t distance =
		machine_distance(bytes + instruction->offset, instruction->length, instruction->field, is_short);
	return address + instruction->offset + (uint64_t)distance;
}
