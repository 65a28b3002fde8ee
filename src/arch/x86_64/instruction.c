#include "arch/x86_64/instruction.h"

#include "base/vec.h"

enum {
	MODRM_SP = 4,
	MODRM_BP = 5,
	MOD_REGISTER = 3
};

static ZydisDecoder minimal_decoder, full_decoder;

__attribute__((constructor)) static void init_decoders(void)
{
	ZydisDecoderInit(&full_decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	minimal_decoder = full_decoder;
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
		return relative ? KIND_JUMP : far ? KIND_STOP : KIND_JUMP_INDIRECT;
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
	union form form = {{info->length & 15, kind_of(info) & 15, stack_traits(info) & 15, .uses_gs = uses_gs(info),
			    .known = true}};
	if (info->raw.imm[0].is_relative) {
		form.field = info->raw.imm[0].offset & 15;
		return form;
	}
	if (info->raw.imm[0].size >= 32) {
		form.immediate = info->raw.imm[0].offset & 15;
		form.immediate_form = info->raw.imm[0].size == 64  ? CONSTANT_WIDE
				      : info->raw.imm[0].is_signed ? CONSTANT_SIGNED
								   : CONSTANT_UNSIGNED;
	}
	if (info->raw.disp.size == 32 && info->raw.modrm.mod == 0 && info->raw.modrm.rm == MODRM_BP) {
		form.field = info->raw.disp.offset & 15;
		form.traits |= TRAIT_RELATIVE | (info->mnemonic == ZYDIS_MNEMONIC_LEA ? TRAIT_LEA : 0);
	} else if (info->raw.disp.size >= 32) {
		form.displacement = info->raw.disp.offset & 15;
		form.displacement_form = info->raw.disp.size == 64 ? CONSTANT_WIDE : CONSTANT_SIGNED;
	}
	return form;
}

union form instruction_learn(const uint8_t *bytes, size_t size)
{
	ZydisDecodedInstruction info;
	if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&minimal_decoder, NULL, bytes, size, &info)) ||
	    (info.raw.imm[0].is_relative && info.raw.imm[0].size == 16))
		return (union form){.bits = 0};
	union form form = form_of(&info);
	// 3DNow! has its opcode last, and the other encodings have too many forms.
	if (info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		forms_add(bytes,
			  info.raw.disp.size     ? info.raw.disp.offset
			  : info.raw.imm[0].size ? info.raw.imm[0].offset
						 : info.length,
			  form);
	return form;
}

uint32_t instruction_find(const struct instruction *instructions, uint32_t count, uint64_t offset)
{
	size_t before = COUNT_UP_TO(instructions, count, offset, offset);
	return before && instructions[before - 1].offset == offset ? (uint32_t)(before - 1) : NO_INDEX;
}

uint32_t instruction_holding(const struct instruction *instructions, uint32_t count, uint64_t offset)
{
	size_t before = COUNT_UP_TO(instructions, count, offset, offset);
	return before && offset < instruction_end(&instructions[before - 1]) ? (uint32_t)(before - 1) : NO_INDEX;
}

void instruction_operands(const struct instruction *instruction, const uint8_t *bytes, struct operands *operands)
{
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&full_decoder, bytes + instruction->offset, instruction->length,
					       &operands->info, operands->items)))
		memset(operands, 0, sizeof(*operands));
}

ZydisRegister operand_register(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return ZYDIS_REGISTER_NONE;
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
}

bool operands_write(const struct operands *operands, ZydisRegister reg)
{
	for (unsigned i = 0; i < operands->info.operand_count; i++)
		if ((operands->items[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
		    operand_register(&operands->items[i]) == reg)
			return true;
	return false;
}
