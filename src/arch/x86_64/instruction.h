// What the planner keeps of each instruction, and the few questions that need a full decode.
#pragma once

#include <Zydis/Zydis.h>
#include <string.h>

#include "arch/x86_64/forms.h"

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
	// For a branch: it begins the call, so it must not skip the entry probe.
	TRAIT_STRONG = 64,
	// For an indirect jump: it may be a tail call. For a return: it lands an exception, so no call returns by it.
	TRAIT_MAY_LEAVE = 128,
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

// Asks the decoder. The form is not `known` if the bytes are no instruction.
union form instruction_learn(const uint8_t *bytes, size_t size);

static inline uint64_t instruction_constant(const uint8_t *bytes, unsigned offset, enum constant_form form)
{
	uint64_t value = 0;
	if (offset && form == CONSTANT_WIDE)
		memcpy(&value, bytes + offset, sizeof(uint64_t));
	else if (offset)
		memcpy(&value, bytes + offset, sizeof(uint32_t));
	return form == CONSTANT_SIGNED ? (uint64_t)(int32_t)value : value;
}

ALWAYS_INLINE bool instruction_decode(const uint8_t *bytes, size_t size, struct instruction *instruction,
				      struct instruction_extras *extras)
{
	union form form = forms_find(bytes, size);
	if (UNLIKELY(!form.known))
		form = instruction_learn(bytes, size);
	if (!form.known || form.length > size)
		return false;
	*instruction = (struct instruction){0, form.length, form.kind, form.traits, form.field};
	*extras = (struct instruction_extras){{instruction_constant(bytes, form.immediate, form.immediate_form),
					       instruction_constant(bytes, form.displacement, form.displacement_form)},
					      form.uses_gs};
	return true;
}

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
	return instruction->kind == KIND_RETURN && instruction->length > sizeof(uint16_t);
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

// Where the branch goes, or what the rip-relative operand names. `bytes` and `address` are the function's.
static inline uint64_t instruction_target(const struct instruction *instruction, const uint8_t *bytes, uint64_t address)
{
	const uint8_t *field = bytes + instruction->offset + instruction->field;
	int32_t distance = *field < 0x80 ? *field : *field - 0x100;
	if (!instruction_is_short_branch(instruction))
		memcpy(&distance, field, sizeof(distance));
	return address + instruction_end(instruction) + (uint64_t)(int64_t)distance;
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
