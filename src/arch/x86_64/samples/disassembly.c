// Intel's syntax, as its manuals have it.
#include <Zydis/Zydis.h>

#include "base/memory.h"
#include "features/samples/arch.h"

char *instruction_text(struct cursor bytes, uint64_t address, uint64_t *target)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!cursor_left(&bytes) ||
	    ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes.at, cursor_left(&bytes), &instruction, operands)))
		return must_strdup("(bad)");
	if (instruction.operand_count_visible && operands->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    operands->imm.is_relative)
		ZydisCalcAbsoluteAddress(&instruction, operands, address, target);

	ZydisFormatter formatter;
	char text[256] = "";
	ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED);
	ZydisFormatterFormatInstruction(&formatter, &instruction, operands, instruction.operand_count_visible, text,
					sizeof(text), address, NULL);
	return must_strdup(text);
}
