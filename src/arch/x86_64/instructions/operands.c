#include "arch/x86_64/instructions/operands.h"

#include <string.h>

static ZydisDecoder full_decoder;

__attribute__((constructor)) static void init_decoder(void)
{
	ZydisDecoderInit(&full_decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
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
