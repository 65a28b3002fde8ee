#include "arch/x86_64/layout/assembler.h"
#include "arch/x86_64/instructions/operands.h"
#include "arch/x86_64/probe_state.h"

enum opcode {
	OP_ESCAPE = 0x0f,
	OP_CS_PREFIX = 0x2e, // means nothing in 64-bit code
	OP_COMPARE = 0x39,
	OP_COMPARE_IMMEDIATE = 0x3d,
	OP_REX = 0x40,
	OP_REX_W = 0x48,
	OP_EXTEND_SIGNED_32 = 0x63,
	OP_FS_PREFIX = 0x64,
	OP_GS_PREFIX = 0x65,
	OP_OPERAND_SIZE_PREFIX = 0x66,
	OP_ADDRESS_SIZE_PREFIX = 0x67,
	OP_STORE_VECTOR = 0x7e,
	OP_BRANCH = 0x80,
	OP_STORE = 0x89,
	OP_LOAD = 0x8b,
	OP_LEA = 0x8d,
	OP_EXTEND_UNSIGNED = 0xb6,
	OP_LOAD_IMMEDIATE = 0xb8,
	OP_EXTEND_SIGNED = 0xbe,
	OP_STORE_IMMEDIATE = 0xc7,
	OP_TRAP = 0xcc,
	OP_JUMP_IF_RCX_ZERO = 0xe3,
	OP_CALL = 0xe8,
	OP_JUMP = 0xe9,
	OP_SHORT_JUMP = 0xeb,
	OP_UNARY = 0xf7,
	OP_INDIRECT = 0xff,
};

enum {
	MODRM_REGISTER_FIELD = 0x38,
	MODRM_INDIRECT_JUMP = 4 << 3,
	MODRM_RAX_AND_SIB = 0x04,
	MODRM_REGISTER_TO_RAX = 0xc0,
	MODRM_RAX_AND_BYTE = 0x40,
	MODRM_RAX_AND_WORD = 0x80,
	MODRM_RAX_FROM_RIP = 0x05,
	MODRM_RCX_FROM_RIP = 0x0d,
	MODRM_NOT_RCX = 0xd1,
	MODRM_RAX_SIB_AND_BYTE = 0x44,
	MODRM_RCX_SIB_AND_BYTE = 0x4c,
	MODRM_RSP_SIB_AND_BYTE = 0x64,
	SIB_RSP = 0x24,
	SIB_RAX_PLUS_RCX = 0x08,
	SIB_ABSOLUTE = 0x25,
};

#define ASSEMBLE(out, ...) assemble_bytes(out, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void assemble_u32(struct assembler *out, uint32_t value)
{
	assemble_bytes(out, &value, sizeof(value));
}

static void assemble_distance(struct assembler *out, uint64_t target)
{
	assemble_u32(out, (uint32_t)(target - (out->address + out->size + 4)));
}

void assemble_traps(struct assembler *out, size_t count)
{
	while (count--)
		ASSEMBLE(out, OP_TRAP);
}

void assemble_retarget(struct assembler *out, uint32_t field, uint64_t target)
{
	uint32_t distance = (uint32_t)(target - (out->address + out->size));
	if (out->bytes)
		memcpy(out->bytes + field, &distance, sizeof(distance));
}

void assemble_jump(struct assembler *out, uint64_t target)
{
	ASSEMBLE(out, OP_JUMP);
	assemble_distance(out, target);
}

void assemble_short_jump(struct assembler *out, int8_t distance)
{
	ASSEMBLE(out, OP_SHORT_JUMP, (uint8_t)distance);
}

void assemble_call(struct assembler *out, size_t length, uint64_t target)
{
	for (; length > 5; length--)
		ASSEMBLE(out, OP_CS_PREFIX);
	ASSEMBLE(out, OP_CALL);
	assemble_distance(out, target);
}

uint8_t branch_condition(const uint8_t *bytes, uint8_t field)
{
	return bytes[field - 1] & 0x0f;
}

void assemble_branch(struct assembler *out, uint8_t condition, uint64_t target)
{
	ASSEMBLE(out, OP_ESCAPE, OP_BRANCH | condition);
	assemble_distance(out, target);
}

uint32_t assemble_jump_ahead(struct assembler *out)
{
	assemble_jump(out, 0);
	return out->size;
}

uint32_t assemble_branch_ahead(struct assembler *out, uint8_t condition)
{
	assemble_branch(out, condition, 0);
	return out->size;
}

void assemble_land(struct assembler *out, uint32_t jump)
{
	if (jump)
		assemble_retarget(&(struct assembler){.bytes = out->bytes, .size = jump}, jump - 4, out->size);
}

void assemble_store_thread_word(struct assembler *out, uint32_t offset, uint32_t value)
{
	ASSEMBLE(out, OP_GS_PREFIX, OP_STORE_IMMEDIATE, MODRM_RAX_AND_SIB, SIB_ABSOLUTE);
	assemble_u32(out, offset);
	assemble_u32(out, value);
}

static void assemble_thread_move(struct assembler *out, uint8_t opcode, enum scratch_register reg, uint32_t offset)
{
	ASSEMBLE(out, OP_GS_PREFIX, OP_REX_W, opcode, (uint8_t)(MODRM_RAX_AND_SIB | reg << 3), SIB_ABSOLUTE);
	assemble_u32(out, offset);
}

void assemble_spill(struct assembler *out, enum scratch_register reg, uint32_t offset)
{
	assemble_thread_move(out, OP_STORE, reg, offset);
}

void assemble_reload(struct assembler *out, enum scratch_register reg, uint32_t offset)
{
	assemble_thread_move(out, OP_LOAD, reg, offset);
}

void assemble_reload_both(struct assembler *out)
{
	assemble_reload(out, REGISTER_RAX, PROBE_RAX);
	assemble_reload(out, REGISTER_RCX, PROBE_RCX);
}

void assemble_skip_if_rcx_is_zero(struct assembler *out, int8_t distance)
{
	ASSEMBLE(out, OP_JUMP_IF_RCX_ZERO, (uint8_t)distance);
}

// rcx = rax + ~address + 1, which is zero when they are equal.
void assemble_skip_unless_rax_is(struct assembler *out, uint64_t address, int8_t distance)
{
	ASSEMBLE(out, OP_REX_W, OP_LEA, MODRM_RCX_FROM_RIP);
	assemble_distance(out, address);
	ASSEMBLE(out, OP_REX_W, OP_UNARY, MODRM_NOT_RCX);
	ASSEMBLE(out, OP_REX_W, OP_LEA, MODRM_RCX_SIB_AND_BYTE, SIB_RAX_PLUS_RCX, 1);
	assemble_skip_if_rcx_is_zero(out, 2);
	assemble_short_jump(out, distance);
}

void assemble_increment_through_rcx(struct assembler *out, uint32_t offset)
{
	ASSEMBLE(out, OP_REX_W, OP_LOAD, MODRM_RAX_AND_WORD | REGISTER_RCX);
	assemble_u32(out, offset);
	ASSEMBLE(out, OP_REX_W, OP_LEA, MODRM_RAX_AND_BYTE, 1);
	ASSEMBLE(out, OP_REX_W, OP_STORE, MODRM_RAX_AND_WORD | REGISTER_RCX);
	assemble_u32(out, offset);
}

// The low three bits of its number in instructions.
static uint8_t encoding_of(uint8_t reg)
{
	static const uint8_t encodings[8] = {0, 2, 1, 3, 6, 7, 5, 4};
	return reg < 8 ? encodings[reg] : reg & 7;
}

void assemble_load_register(struct assembler *out, uint8_t reg)
{
	uint8_t vector = reg - DWARF_XMM0;
	if (reg >= DWARF_XMM0)
		ASSEMBLE(out, OP_OPERAND_SIZE_PREFIX, OP_REX_W | vector >> 3 << 2, OP_ESCAPE, OP_STORE_VECTOR,
			 MODRM_REGISTER_TO_RAX | (vector & 7) << 3);
	else
		ASSEMBLE(out, OP_REX_W | reg >> 3, OP_LOAD, MODRM_REGISTER_TO_RAX | encoding_of(reg));
}

void assemble_store_register(struct assembler *out, uint8_t reg, uint32_t offset)
{
	ASSEMBLE(out, OP_GS_PREFIX, OP_REX_W | reg >> 3 << 2, OP_STORE, MODRM_RAX_AND_SIB | encoding_of(reg) << 3,
		 SIB_ABSOLUTE);
	assemble_u32(out, offset);
}

void assemble_load_constant(struct assembler *out, uint64_t value)
{
	ASSEMBLE(out, OP_REX_W, OP_LOAD_IMMEDIATE);
	assemble_bytes(out, &value, sizeof(value));
}

void assemble_load_address(struct assembler *out, uint64_t address)
{
	ASSEMBLE(out, OP_REX_W, OP_LEA, MODRM_RAX_FROM_RIP);
	assemble_distance(out, address);
}

void assemble_extend_rax(struct assembler *out, unsigned size, bool is_signed)
{
	if (size == 4)
		ASSEMBLE(out, is_signed ? OP_REX_W : OP_REX, is_signed ? OP_EXTEND_SIGNED_32 : OP_LOAD,
			 MODRM_REGISTER_TO_RAX);
	else if (size < 4)
		ASSEMBLE(out, OP_REX_W, OP_ESCAPE, (is_signed ? OP_EXTEND_SIGNED : OP_EXTEND_UNSIGNED) + size - 1,
			 MODRM_REGISTER_TO_RAX);
}

void assemble_shift_stack(struct assembler *out, int8_t distance)
{
	ASSEMBLE(out, OP_REX_W, OP_LEA, MODRM_RSP_SIB_AND_BYTE, SIB_RSP, (uint8_t)distance);
}

void assemble_load_stack_address(struct assembler *out, int8_t distance)
{
	ASSEMBLE(out, OP_REX_W, OP_LEA, MODRM_RAX_SIB_AND_BYTE, SIB_RSP, (uint8_t)distance);
}

void assemble_compare_rax(struct assembler *out, int32_t value)
{
	ASSEMBLE(out, OP_REX_W, OP_COMPARE_IMMEDIATE);
	assemble_u32(out, (uint32_t)value);
}

void assemble_compare_to_rax(struct assembler *out, uint32_t offset)
{
	assemble_thread_move(out, OP_COMPARE, REGISTER_RAX, offset);
}

void assemble_load_through_fs(struct assembler *out, int32_t offset)
{
	ASSEMBLE(out, OP_FS_PREFIX);
	assemble_load_through_rax(out, offset);
}

void assemble_load_through_rax(struct assembler *out, int32_t offset)
{
	ASSEMBLE(out, OP_REX_W, OP_LOAD, MODRM_RAX_AND_WORD);
	assemble_u32(out, (uint32_t)offset);
}

// Keeps the operand and the prefixes that affect its address, under a new opcode and register field.
static void reuse_operand(struct assembler *out, const struct instruction *instruction, const uint8_t *bytes,
			  uint64_t address, uint8_t opcode, uint8_t register_field)
{
	struct operands operands;
	instruction_operands(instruction, bytes, &operands);
	const struct ZydisDecodedInstructionRaw_ *raw = &operands.info.raw;
	for (unsigned i = 0; i < raw->prefix_count; i++) {
		uint8_t prefix = raw->prefixes[i].value;
		if (prefix == OP_FS_PREFIX || prefix == OP_GS_PREFIX || prefix == OP_ADDRESS_SIZE_PREFIX)
			ASSEMBLE(out, prefix);
	}
	const uint8_t *modrm = bytes + instruction->offset + raw->modrm.offset;
	ASSEMBLE(out, (uint8_t)(OP_REX_W | raw->rex.X << 1 | raw->rex.B), opcode,
		 (uint8_t)((*modrm & ~MODRM_REGISTER_FIELD) | register_field));
	assemble_bytes(out, modrm + 1, instruction->length - raw->modrm.offset - 1U);
	if (instruction->traits & TRAIT_RELATIVE)
		assemble_retarget(out, out->size - 4, instruction_target(instruction, bytes, address));
}

void assemble_load_destination(struct assembler *out, const struct instruction *jump, const uint8_t *bytes,
			       uint64_t address)
{
	reuse_operand(out, jump, bytes, address, OP_LOAD, 0);
}

void assemble_call_as_jump(struct assembler *out, const struct instruction *call, const uint8_t *bytes,
			   uint64_t address)
{
	reuse_operand(out, call, bytes, address, OP_INDIRECT, MODRM_INDIRECT_JUMP);
}
