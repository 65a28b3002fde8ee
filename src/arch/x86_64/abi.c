#include "arch/abi.h"

#include "arch/go_code.h"
#include "arch/x86_64/assembler.h"
#include "binary/go.h"

enum {
	WORD_SIZE = 8,
	C_VECTOR_REGISTERS = 8,
	GO_VECTOR_REGISTERS = 15,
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

struct capture go_code_argument(const struct binary *binary, unsigned index, unsigned offset)
{
	if (go_has_register_arguments(binary->go))
		return (struct capture){GO_REGISTERS[index]};
	return capture_load((struct capture){MACHINE_DWARF_SP}, MACHINE_CALL_FRAME_SIZE + offset);
}
