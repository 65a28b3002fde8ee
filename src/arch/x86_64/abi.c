#include "arch/abi.h"

#include "arch/x86_64/assembler.h"
#include "base/sort.h"

enum {
	WORD_SIZE = 8,
	C_VECTOR_REGISTERS = 8,
	GO_VECTOR_REGISTERS = 15,
	LOOK_AHEAD = 12,
};

// By their numbers in DWARF.
static const uint8_t C_REGISTERS[] = {5, 4, 1, 2, 8, 9}, GO_REGISTERS[] = {0, 3, 2, 5, 4, 8, 9, 10, 11};

// What has been handed out.
struct supply {
	unsigned integers, vectors;
	uint64_t stack;
};

static struct location take_register(struct supply *supply, const uint8_t *integers, bool floating)
{
	return (struct location){LOCATION_REGISTER,
				 floating ? DWARF_XMM0 + supply->vectors++ : integers[supply->integers++]};
}

static void take_stack(struct supply *supply, struct parameter *parameter, uint64_t alignment)
{
	supply->stack = align_up(supply->stack, alignment);
	for (size_t i = 0; i < MIN(parameter->type.scalar_count, ARRAY_SIZE(parameter->places)); i++)
		parameter->places[i] =
			(struct location){LOCATION_STACK, (int64_t)supply->stack + parameter->type.scalars[i].offset};
	supply->stack += parameter->type.size;
}

static bool fits_registers(const struct type *type)
{
	return type->passing == PASS_SCALARS && type->size <= 2 * WORD_SIZE;
}

// Returns false if the next parameter's place cannot be known.
static bool place_in_c(struct supply *supply, struct parameter *parameter)
{
	struct type pointer = type_of_scalar(VALUE_POINTER, WORD_SIZE);
	const struct type *type = parameter->type.passing == PASS_REFERENCE ? &pointer : &parameter->type;
	bool integer[2] = {0}, floating[2] = {0};
	for (size_t i = 0; fits_registers(type) && i < type->scalar_count; i++)
		(type->scalars[i].floating ? floating : integer)[type->scalars[i].offset >= WORD_SIZE] = true;
	unsigned integers = integer[0] + integer[1],
		 vectors = (floating[0] && !integer[0]) + (floating[1] && !integer[1]);
	if (fits_registers(type) && supply->integers + integers <= ARRAY_SIZE(C_REGISTERS) &&
	    supply->vectors + vectors <= C_VECTOR_REGISTERS) {
		for (size_t i = 0; i < 2; i++)
			if (integer[i] || floating[i])
				parameter->places[i] = take_register(supply, C_REGISTERS, !integer[i]);
		return true;
	}
	if (type == &pointer)
		supply->stack = align_up(supply->stack, WORD_SIZE) + WORD_SIZE;
	else if (type->passing != PASS_UNKNOWN)
		take_stack(supply, parameter, MAX(type->alignment, WORD_SIZE));
	// Compilers disagree on a 128-bit integer that finds too few registers.
	return type->passing != PASS_UNKNOWN && (type->aggregate || integers < 2);
}

struct location abi_result(bool floating)
{
	return (struct location){LOCATION_REGISTER, floating ? DWARF_XMM0 : DWARF_RAX};
}

static void place_all_in_c(struct signature *signature)
{
	struct supply supply = {0};
	bool known = true;
	VEC_EACH(result, &signature->results) {
		known = result->type.passing != PASS_UNKNOWN;
		if (fits_registers(&result->type))
			result->places[0] = abi_result(result->type.shown == VALUE_FLOAT);
		else if (result->type.passing != PASS_EXTENDED)
			supply.integers = 1;
	}
	VEC_EACH(parameter, &signature->parameters)
		known = known && place_in_c(&supply, parameter);
}

// Returns whether it went into registers.
static bool place_in_go(struct supply *supply, struct parameter *parameter, enum convention convention)
{
	const struct type *type = &parameter->type;
	unsigned vectors = 0;
	for (size_t i = 0; i < type->scalar_count; i++)
		vectors += type->scalars[i].floating;
	if (convention == CONVENTION_GO_STACK || type->passing != PASS_SCALARS || !type->size ||
	    supply->vectors + vectors > GO_VECTOR_REGISTERS ||
	    supply->integers + type->scalar_count - vectors > ARRAY_SIZE(GO_REGISTERS)) {
		take_stack(supply, parameter, type->alignment);
		return false;
	}
	for (size_t i = 0; i < type->scalar_count; i++) {
		struct location place = take_register(supply, GO_REGISTERS, type->scalars[i].floating);
		if (i < ARRAY_SIZE(parameter->places))
			parameter->places[i] = place;
	}
	return true;
}

// On the stack come the parameters, the results, and room to spill the parameters that are in registers.
static uint64_t place_all_in_go(struct signature *signature, enum convention convention)
{
	struct supply supply = {0};
	uint64_t spill = 0;
	bool known = true;
	VEC_EACH(parameter, &signature->parameters) {
		known &= parameter->type.passing != PASS_UNKNOWN;
		if (known && place_in_go(&supply, parameter, convention))
			spill = align_up(spill, parameter->type.alignment) + parameter->type.size;
	}
	supply = (struct supply){.stack = align_up(supply.stack, WORD_SIZE)};
	VEC_EACH(result, &signature->results)
		if ((known &= result->type.passing != PASS_UNKNOWN))
			place_in_go(&supply, result, convention);
	return known ? align_up(supply.stack, WORD_SIZE) + align_up(spill, WORD_SIZE) : UINT64_MAX;
}

uint64_t abi_place(struct signature *signature, enum convention convention)
{
	if (convention != CONVENTION_C)
		return place_all_in_go(signature, convention);
	place_all_in_c(signature);
	return 0;
}

bool abi_is_argument_register(const struct type *type, int64_t reg)
{
	if (type->shown == VALUE_FLOAT)
		return reg >= DWARF_XMM0 && reg < DWARF_XMM0 + C_VECTOR_REGISTERS;
	return reg < DWARF_XMM0 && memchr(C_REGISTERS, (int)reg, sizeof(C_REGISTERS));
}

static int compare_calls(const void *a, const void *b)
{
	return COMPARE(((const struct call_site *)a)->target, ((const struct call_site *)b)->target);
}

void abi_find_calls(const struct binary *binary, call_site_vec *calls)
{
	enum {
		CALL_OPCODE = 0xe8,
		CALL_SIZE = 5
	};
	VEC_EACH(range, &binary->code) {
		const uint8_t *bytes = binary_at(binary, range->start).at;
		for (uint64_t at = 0; at + CALL_SIZE < range->end - range->start; at++) {
			int32_t distance;
			memcpy(&distance, bytes + at + 1, sizeof(distance));
			uint64_t next = range->start + at + CALL_SIZE, target = next + (uint64_t)(int64_t)distance;
			if (bytes[at] == CALL_OPCODE &&
			    target - binary->code_start < binary->code_end - binary->code_start)
				VEC_PUSH(calls, (struct call_site){target, next});
		}
	}
	VEC_SORT_BY_KEY(calls, compare_calls);
}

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
		if (!instruction_decode(code.at, cursor_left(&code), &instruction, &(struct instruction_extras){0}))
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
