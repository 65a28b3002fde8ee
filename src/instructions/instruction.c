#include "instructions/instruction.h"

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
