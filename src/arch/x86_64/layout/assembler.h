// Named emitters for the few instructions that stubs and patches are made of.
#pragma once

#include <string.h>

#include "instructions/instruction.h"

struct assembler {
	uint8_t *bytes;   // NULL to only count
	uint64_t address; // of bytes[0]
	uint32_t size;
};

static inline void assemble_bytes(struct assembler *out, const void *bytes, size_t size)
{
	uint32_t at = out->size;
	out->size += (uint32_t)size;
	if (out->bytes)
		memcpy(out->bytes + at, bytes, size);
}
void assemble_traps(struct assembler *out, size_t count);
// Points the 32-bit distance at offset `field`, in the instruction just added, at `target`.
void assemble_retarget(struct assembler *out, uint32_t field, uint64_t target);

void assemble_jump(struct assembler *out, uint64_t target);
void assemble_short_jump(struct assembler *out, int8_t distance);
// A call that is exactly `length` bytes long, so that its return address is the one it replaces.
void assemble_call(struct assembler *out, size_t length, uint64_t target);
// Flipping the low bit gives the opposite.
enum condition {
	CONDITION_BELOW = 2,
	CONDITION_EQUAL = 4,
	CONDITION_NOT_ABOVE = 6,
	CONDITION_LESS = 12,
	CONDITION_NOT_GREATER = 14,
};

// The condition of the branch at `bytes`, whose distance is at `field`.
uint8_t branch_condition(const uint8_t *bytes, uint8_t field);
void assemble_branch(struct assembler *out, uint8_t condition, uint64_t target);
// These two return what assemble_land() needs to make them lead there.
uint32_t assemble_jump_ahead(struct assembler *out);
uint32_t assemble_branch_ahead(struct assembler *out, uint8_t condition);
// Does nothing with 0.
void assemble_land(struct assembler *out, uint32_t jump);

// movl $value, %gs:offset
void assemble_store_thread_word(struct assembler *out, uint32_t offset, uint32_t value);
enum scratch_register {
	REGISTER_RAX,
	REGISTER_RCX
};

// mov %reg, %gs:offset, and back
void assemble_spill(struct assembler *out, enum scratch_register reg, uint32_t offset);
void assemble_reload(struct assembler *out, enum scratch_register reg, uint32_t offset);
// rax and rcx, from where probes spill them
void assemble_reload_both(struct assembler *out);
void assemble_skip_if_rcx_is_zero(struct assembler *out, int8_t distance);
// Adds 1 to offset(%rcx). Overwrites rax, but not the flags.
void assemble_increment_through_rcx(struct assembler *out, uint32_t offset);
// Overwrites rcx, but not the flags.
void assemble_skip_unless_rax_is(struct assembler *out, uint64_t address, int8_t distance);
enum {
	DWARF_RAX = 0,
	DWARF_XMM0 = 17
};

// mov %reg, %rax, by the register's number in DWARF
void assemble_load_register(struct assembler *out, uint8_t reg);
// mov offset(%rax), %rax
void assemble_load_through_rax(struct assembler *out, int32_t offset);
// mov %fs:offset(%rax), %rax
void assemble_load_through_fs(struct assembler *out, int32_t offset);
// mov %reg, %gs:offset, for a general register by its number in DWARF
void assemble_store_register(struct assembler *out, uint8_t reg, uint32_t offset);
// These two load rax.
void assemble_load_constant(struct assembler *out, uint64_t value);
void assemble_load_address(struct assembler *out, uint64_t address);
// From its low `size` bytes.
void assemble_extend_rax(struct assembler *out, unsigned size, bool is_signed);
// lea distance(%rsp), %rsp
void assemble_shift_stack(struct assembler *out, int8_t distance);
// lea distance(%rsp), %rax
void assemble_load_stack_address(struct assembler *out, int8_t distance);
// cmp $value, %rax
void assemble_compare_rax(struct assembler *out, int32_t value);
// cmp %rax, %gs:offset
void assemble_compare_to_rax(struct assembler *out, uint32_t offset);
// These two rewrite an indirect jump or call; `bytes` and `address` are its function's.
// mov <operand>, %rax
void assemble_load_destination(struct assembler *out, const struct instruction *jump, const uint8_t *bytes,
			       uint64_t address);
// jmp *<operand>
void assemble_call_as_jump(struct assembler *out, const struct instruction *call, const uint8_t *bytes,
			   uint64_t address);
