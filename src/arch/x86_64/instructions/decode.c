// Says what an instruction is, with the help of Zydis, and recognises a few sequences by their bytes.
#include <Zydis/Zydis.h>

#include "arch/x86_64/instructions/operands.h"
#include "code/sequences.h"
#include "instructions/arch.h"

enum {
	MODRM_SP = 4,
	MODRM_BP = 5,
	MOD_REGISTER = 3
};

static ZydisDecoder minimal_decoder;

__attribute__((constructor)) static void init_decoder(void)
{
	ZydisDecoderInit(&minimal_decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&minimal_decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
}

static enum instruction_kind kind_of(const ZydisDecodedInstruction *info)
{
	bool relative = info->raw.imm[0].is_relative;
	bool far = info->opcode == 0xff && (info->raw.modrm.reg & 1);
	switch (info->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
		// The other hint encodings become real instructions on newer processors.
		return info->opcode == 0x90 || info->opcode == 0x1f ? KIND_PADDING : KIND_PLAIN;
	case ZYDIS_MNEMONIC_INT3:
		return KIND_PADDING;
	case ZYDIS_MNEMONIC_CALL:
		return relative ? KIND_CALL : KIND_CALL_INDIRECT;
	case ZYDIS_MNEMONIC_JMP:
		if (relative)
			return KIND_JUMP;
		return far ? KIND_STOP : KIND_JUMP_INDIRECT;
	case ZYDIS_MNEMONIC_RET:
		return info->opcode == 0xc3 || info->opcode == 0xc2 ? KIND_RETURN : KIND_STOP;
	case ZYDIS_MNEMONIC_SYSCALL:
		return KIND_SYSCALL;
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_IRETQ:
		return KIND_STOP;
	case ZYDIS_MNEMONIC_ENDBR64:
	case ZYDIS_MNEMONIC_INT:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_SYSENTER:
		return KIND_FIXED;
	default:
		if (!relative)
			return KIND_PLAIN;
		return (info->opcode & 0xf0) == 0x70 || (info->opcode & 0xf0) == 0x80 ? KIND_BRANCH : KIND_BRANCH_FIXED;
	}
}

static uint8_t stack_traits(const ZydisDecodedInstruction *info)
{
	if (info->mnemonic == ZYDIS_MNEMONIC_LEAVE)
		return TRAIT_SP_RESTORE;
	if (!info->raw.rex.W || info->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
		return 0;
	unsigned reg = info->raw.modrm.reg | info->raw.rex.R << 3, rm = info->raw.modrm.rm | info->raw.rex.B << 3;
	bool direct = info->raw.modrm.mod == MOD_REGISTER;
	if (info->opcode == 0x89 && direct && rm == MODRM_SP)
		return reg == MODRM_BP ? TRAIT_SP_RESTORE : TRAIT_SP_LOAD;
	if (info->opcode == 0x8b && reg == MODRM_SP)
		return direct && rm == MODRM_BP ? TRAIT_SP_RESTORE : TRAIT_SP_LOAD;
	if (info->opcode == 0x87 && (reg == MODRM_SP || (direct && rm == MODRM_SP)))
		return TRAIT_SP_LOAD;
	return info->mnemonic == ZYDIS_MNEMONIC_LEA && reg == MODRM_SP && rm != MODRM_SP ? TRAIT_SP_RESTORE : 0;
}

static bool uses_gs(const ZydisDecodedInstruction *info)
{
	for (unsigned i = 0; i < info->raw.prefix_count; i++)
		if (info->raw.prefixes[i].value == 0x65 && info->mnemonic != ZYDIS_MNEMONIC_NOP)
			return true;
	return info->mnemonic == ZYDIS_MNEMONIC_WRGSBASE || info->mnemonic == ZYDIS_MNEMONIC_RDGSBASE;
}

static union form form_of(const ZydisDecodedInstruction *info)
{
	union form form = {
		.length = info->length & 15,
		.kind = kind_of(info) & 15,
		.traits = stack_traits(info) & 15,
		.uses_thread_register = uses_gs(info),
		.known = true,
	};
	if (info->raw.imm[0].is_relative) {
		form.field = info->raw.imm[0].offset & 15;
		return form;
	}
	if (info->raw.imm[0].size >= 32) {
		form.immediate = info->raw.imm[0].offset & 15;
		form.immediate_form = info->raw.imm[0].is_signed ? CONSTANT_SIGNED : CONSTANT_UNSIGNED;
		if (info->raw.imm[0].size == 64)
			form.immediate_form = CONSTANT_WIDE;
	}
	bool is_rip_relative = info->raw.disp.size == 32 && info->raw.modrm.mod == 0 && info->raw.modrm.rm == MODRM_BP;
	if (is_rip_relative) {
		form.field = info->raw.disp.offset & 15;
		form.traits |= TRAIT_RELATIVE | (info->mnemonic == ZYDIS_MNEMONIC_LEA ? TRAIT_TAKES_ADDRESS : 0);
	} else if (info->raw.disp.size >= 32) {
		form.displacement = info->raw.disp.offset & 15;
		form.displacement_form = info->raw.disp.size == 64 ? CONSTANT_WIDE : CONSTANT_SIGNED;
	}
	return form;
}

static size_t size_before_constants(const ZydisDecodedInstruction *info)
{
	if (info->raw.disp.size)
		return info->raw.disp.offset;
	return info->raw.imm[0].size ? info->raw.imm[0].offset : info->length;
}

union form instruction_learn(const uint8_t *bytes, size_t size)
{
	ZydisDecodedInstruction info;
	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&minimal_decoder, NULL, bytes, size, &info)))
		return (union form){.bits = 0};
	if (info.raw.imm[0].is_relative && info.raw.imm[0].size == 16)
		return (union form){.bits = 0};
	union form form = form_of(&info);
	// 3DNow! has its opcode last, and the other encodings have too many forms.
	if (info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		forms_add(bytes, size_before_constants(&info), form);
	return form;
}

// Text and tables are full of the instructions for ports, which a program has no use for.
bool instruction_is_unlikely(const struct instruction *instruction, const uint8_t *bytes)
{
	struct operands operands;
	instruction_operands(instruction, bytes, &operands);
	ZydisInstructionCategory category = operands.info.meta.category;
	return category == ZYDIS_CATEGORY_IO || category == ZYDIS_CATEGORY_IOSTRINGOP ||
	       operands.info.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
}

// `je 1f; lock; 1: cmpxchg` branches into the middle of an instruction.
bool instruction_skips_prefix(const struct decoder *decoder, const struct instruction *branch, uint64_t target)
{
	enum {
		LOCK_PREFIX = 0xf0
	};
	uint32_t next = instruction_end(branch);
	return branch->kind == KIND_BRANCH && target == next + 1 && decoder->bytes[next] == LOCK_PREFIX;
}

// It calls the function's own code, and has `pause` at the return address.
bool instruction_is_retpoline(const struct decoder *decoder, const struct instruction *call)
{
	static const uint8_t pause[] = {0xf3, 0x90};
	uint32_t next = instruction_end(call);
	if (!decoder_is_inside(decoder, decoder_target(decoder, call)))
		return false;
	return next + sizeof(pause) <= decoder->function->reach && !memcmp(decoder->bytes + next, pause, sizeof(pause));
}

// With -fsanitize=function, clang begins a function with a jump over two letters and the offset of its type.
uint32_t signature_of_type(const struct decoder *decoder, uint32_t *offset)
{
	enum {
		SIZE = 6
	};
	static const uint8_t beginning[] = {0xeb, SIZE, 'v', '2'};
	*offset = MACHINE_SHORT_JUMP_SIZE;
	bool found =
		decoder->function->size > sizeof(beginning) && !memcmp(decoder->bytes, beginning, sizeof(beginning));
	return found ? SIZE : 0;
}

// Libraries make the signature the operand of ud1 or of a nop, to keep disassemblers in step.
unsigned signature_of_abort_handler(const struct binary *binary, uint64_t handler)
{
	enum {
		WRAPPER_SIZE = 3
	};
	static const uint8_t trap[WRAPPER_SIZE] = {0x0f, 0xb9, 0x3d}, nop[WRAPPER_SIZE] = {0x0f, 0x1f, 0x05};
	struct cursor before = binary_at(binary, handler - ABORT_SIGNATURE_SIZE - WRAPPER_SIZE);
	const uint8_t *bytes = cursor_take(&before, WRAPPER_SIZE);
	bool wrapped = bytes && (!memcmp(bytes, trap, WRAPPER_SIZE) || !memcmp(bytes, nop, WRAPPER_SIZE));
	return ABORT_SIGNATURE_SIZE + (wrapped ? WRAPPER_SIZE : 0);
}
