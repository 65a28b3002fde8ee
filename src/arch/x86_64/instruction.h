// What the planner keeps of each instruction, and the few questions that need a full decode.
#pragma once

#include <Zydis/Zydis.h>

#include "base/util.h"

enum instruction_kind {
	KIND_PLAIN,
	KIND_PADDING, // nop or int3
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
	TRAIT_RELATIVE = 1, // `field` is a rip-relative displacement
	TRAIT_LEA = 2,
	TRAIT_SP_LOAD = 4,    // replaces rsp with a value that is not the frame pointer's
	TRAIT_SP_RESTORE = 8, // recovers rsp from the frame pointer
	TRAIT_SPECULATIVE = 16,
	// For a system call: hooked. For others: it begins or ends a change of stacks.
	TRAIT_HOOK = 32,
	// For a hooked system call: vital. For a change of stacks: the old one is kept. For a call: it never returns.
	TRAIT_STRONG = 64,
	TRAIT_MAY_LEAVE = 128, // an indirect jump that may be a tail call
};

struct instruction {
	uint32_t offset; // from the function's start
	uint8_t length, kind, traits;
	uint8_t field; // the offset of a branch's distance or a rip-relative displacement
};

// Facts that are used at once, and not kept.
struct instruction_extras {
	uint64_t constants[2]; // an immediate and a displacement that are wide enough to be addresses
	bool uses_gs;
};

bool instruction_decode(const uint8_t *bytes, size_t size, struct instruction *instruction,
			struct instruction_extras *extras);
// Where the branch goes, or what the rip-relative operand names. `bytes` and `address` are the function's.
uint64_t instruction_target(const struct instruction *instruction, const uint8_t *bytes, uint64_t address);
// The index of the instruction that starts at `offset`, or NO_INDEX.
uint32_t instruction_find(const struct instruction *instructions, uint32_t count, uint64_t offset);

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
	return instruction_branches(instruction) && instruction->length - instruction->field == 1;
}

static inline uint32_t instruction_end(const struct instruction *instruction)
{
	return instruction->offset + instruction->length;
}

struct operands {
	ZydisDecodedInstruction info;
	ZydisDecodedOperand items[ZYDIS_MAX_OPERAND_COUNT];
};

// `bytes` is the function's.
void instruction_operands(const struct instruction *instruction, const uint8_t *bytes, struct operands *operands);
// The 64-bit register that an operand is, or is part of; ZYDIS_REGISTER_NONE for other operands.
ZydisRegister operand_register(const ZydisDecodedOperand *operand);
bool operands_write(const struct operands *operands, ZydisRegister reg);
