// What the instructions at the start of a function do, for an entry probe that rides on its first call.
#include "arch/x86_64/instructions/operands.h"
#include "layout/arch.h"

static int stack_growth(const struct operands *operands)
{
	if (!operands_write(operands, ZYDIS_REGISTER_RSP))
		return 0;
	if (operands->info.mnemonic == ZYDIS_MNEMONIC_PUSH && operands->info.operand_width == 64)
		return 8;
	const ZydisDecodedOperand *amount = &operands->items[1];
	if (operands->info.mnemonic != ZYDIS_MNEMONIC_SUB || amount->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return -1;
	uint64_t bytes = amount->imm.value.u;
	return bytes <= UINT8_MAX && bytes % 8 == 0 ? (int)bytes : -1;
}

static bool may_fault(const struct operands *operands)
{
	ZydisMnemonic mnemonic = operands->info.mnemonic;
	for (unsigned i = 0; i < operands->info.operand_count_visible; i++)
		if (operands->items[i].type == ZYDIS_OPERAND_TYPE_MEMORY && mnemonic != ZYDIS_MNEMONIC_LEA)
			return true;
	return mnemonic == ZYDIS_MNEMONIC_DIV || mnemonic == ZYDIS_MNEMONIC_IDIV;
}

struct instruction_effect layout_effect_of(const struct instruction *instruction, const uint8_t *bytes)
{
	struct operands operands;
	instruction_operands(instruction, bytes, &operands);
	return (struct instruction_effect){.stack_growth = stack_growth(&operands), .may_fault = may_fault(&operands)};
}

bool layout_can_divert_call(const struct instruction *call, const uint8_t *bytes)
{
	struct operands operands;
	instruction_operands(call, bytes, &operands);
	const ZydisDecodedOperand *callee = &operands.items[0];
	// In the stub, the return address has already been pushed.
	bool reads_stack = callee->type == ZYDIS_OPERAND_TYPE_MEMORY && callee->mem.base == ZYDIS_REGISTER_RSP;
	return call->length >= MACHINE_JUMP_SIZE && !reads_stack;
}
