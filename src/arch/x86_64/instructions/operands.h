// The few questions about an instruction that need a full decode.
#pragma once

#include <Zydis/Zydis.h>

#include "instructions/instruction.h"

struct operands {
	ZydisDecodedInstruction info;
	ZydisDecodedOperand items[ZYDIS_MAX_OPERAND_COUNT];
};

// `bytes` is the function's.
void instruction_operands(const struct instruction *instruction, const uint8_t *bytes, struct operands *operands);
// The 64-bit register that an operand is, or is part of; ZYDIS_REGISTER_NONE for other operands.
ZydisRegister operand_register(const ZydisDecodedOperand *operand);
bool operands_write(const struct operands *operands, ZydisRegister reg);
