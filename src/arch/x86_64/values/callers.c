// What a function's callers do with its result.
#include "arch/x86_64/instructions/operands.h"
#include "features/values/convention_arch.h"
#include "instructions/read.h"

enum {
	LOOK_AHEAD = 12
};

static bool is_part_of(ZydisRegister part, ZydisRegister whole)
{
	return part && ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part) == whole;
}

// Returns the ways in which the instruction touches the register.
static ZydisOperandActions actions_on(const struct operands *operands, ZydisRegister reg)
{
	ZydisOperandActions actions = 0;
	const ZydisDecodedOperand *items = operands->items;
	// The same register twice is how one is cleared, and a push of it only aligns the stack.
	bool idle = operands->info.mnemonic == ZYDIS_MNEMONIC_PUSH ||
		    (operands->info.mnemonic != ZYDIS_MNEMONIC_TEST && operands->info.mnemonic != ZYDIS_MNEMONIC_ADD &&
		     operands->info.operand_count_visible > 1 && items[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		     items[1].type == ZYDIS_OPERAND_TYPE_REGISTER && items[0].reg.value == items[1].reg.value);
	for (const ZydisDecodedOperand *operand = items; operand < items + operands->info.operand_count; operand++) {
		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_part_of(operand->reg.value, reg))
			actions |= operand->actions;
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    (is_part_of(operand->mem.base, reg) || is_part_of(operand->mem.index, reg)))
			actions |= ZYDIS_OPERAND_ACTION_READ;
	}
	return idle ? actions & ZYDIS_OPERAND_ACTION_MASK_WRITE : actions;
}

static bool is_read_at(const struct binary *binary, uint64_t address, ZydisRegister reg)
{
	struct cursor code = binary_at(binary, address);
	for (unsigned i = 0; i < LOOK_AHEAD; i++) {
		struct instruction instruction;
		struct operands operands;
		if (!instruction_decode_at(code.at, 0, cursor_left(&code), &instruction))
			return false;
		instruction_operands(&instruction, cursor_take(&code, instruction.length), &operands);
		ZydisOperandActions actions = instruction.kind == KIND_PADDING ? 0 : actions_on(&operands, reg);
		if (actions || !instruction_falls_through(&instruction) || instruction_is_call(&instruction))
			return actions & ZYDIS_OPERAND_ACTION_MASK_READ;
	}
	return false;
}

bool abi_result_is_read(const struct binary *binary, const call_site_vec *calls, uint64_t address, bool floating)
{
	for (size_t i = COUNT_UP_TO(calls->items, calls->count, target, address);
	     i > 0 && calls->items[i - 1].target == address; i--)
		if (is_read_at(binary, calls->items[i - 1].next, floating ? ZYDIS_REGISTER_ZMM0 : ZYDIS_REGISTER_RAX))
			return true;
	return false;
}
