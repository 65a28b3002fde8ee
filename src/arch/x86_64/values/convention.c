// Places parameters and results by the System V calling convention.
#include "arch/x86_64/layout/assembler.h"
#include "features/values/convention_arch.h"

enum {
	WORD_SIZE = 8,
	C_VECTOR_REGISTERS = 8,
};

// By their numbers in DWARF.
static const uint8_t C_REGISTERS[] = {5, 4, 1, 2, 8, 9};

// What has been handed out.
struct supply {
	unsigned integers, vectors;
	uint64_t stack;
	// Something has gone before that took an unknown amount of these.
	bool integers_lost, vectors_lost, stack_lost;
};

static struct location take_register(struct supply *supply, bool floating)
{
	int64_t number = floating ? DWARF_XMM0 + supply->vectors++ : C_REGISTERS[supply->integers++];
	return (struct location){LOCATION_REGISTER, number};
}

static void take_stack(struct supply *supply, struct parameter *parameter, uint64_t alignment)
{
	supply->stack = align_up(supply->stack, alignment);
	if (!supply->stack_lost)
		parameter_place_on_stack(parameter, supply->stack);
	supply->stack += parameter->type.size;
}

static bool fits_registers(const struct type *type)
{
	return type->passing == PASS_SCALARS && type->size <= 2 * WORD_SIZE;
}

// Which registers each of a small type's two words needs.
struct word_classes {
	bool integer[2], floating[2];
};

static struct word_classes classify(const struct type *type)
{
	struct word_classes classes = {0};
	bool fills_vector = false;
	for (size_t i = 0; i < type->scalar_count; i++) {
		const struct scalar *scalar = &type->scalars[i];
		(scalar->floating ? classes.floating : classes.integer)[scalar->offset >= WORD_SIZE] = true;
		fills_vector |= scalar->size > WORD_SIZE;
	}
	// A vector's upper half needs a register of its own only if a union has made the lower an integer.
	classes.floating[1] |= fills_vector && classes.integer[0];
	for (size_t i = 0; i < 2; i++)
		classes.floating[i] &= !classes.integer[i];
	return classes;
}

// Returns false if it goes on the stack.
static bool take_registers(struct supply *supply, const struct type *type, struct location places[2], bool from_gcc)
{
	struct word_classes classes = classify(type);
	unsigned integers = classes.integer[0] + classes.integer[1];
	unsigned vectors = classes.floating[0] + classes.floating[1];
	if ((integers && supply->integers_lost) || (vectors && supply->vectors_lost)) {
		supply->integers_lost |= integers > 0;
		supply->vectors_lost |= vectors > 0;
		supply->stack_lost = true;
		return false;
	}
	size_t integers_left = ARRAY_SIZE(C_REGISTERS) - supply->integers;
	if (integers > integers_left || supply->vectors + vectors > C_VECTOR_REGISTERS) {
		// Releases of clang differ in whether they split a 128-bit integer, and in how they align it.
		bool is_disputed = !from_gcc && !type->aggregate && integers == 2;
		supply->integers_lost |= is_disputed && integers_left;
		supply->stack_lost |= is_disputed && (integers_left || align_up(supply->stack, WORD_SIZE) % type->size);
		return false;
	}
	for (size_t i = 0; i < 2; i++)
		if (classes.integer[i] || classes.floating[i])
			places[i] = take_register(supply, classes.floating[i]);
	return true;
}

static void place_parameter(struct supply *supply, struct parameter *parameter, bool from_gcc)
{
	struct parameter address = {.type = type_of_scalar(VALUE_POINTER, WORD_SIZE)};
	if (parameter->type.passing == PASS_REFERENCE)
		parameter = &address;
	const struct type *type = &parameter->type;
	if (type->passing == PASS_UNKNOWN || type->passing == PASS_WIDE) {
		supply->integers_lost |= type->passing == PASS_UNKNOWN;
		supply->vectors_lost = supply->stack_lost = true;
		return;
	}
	if (fits_registers(type) && take_registers(supply, type, parameter->places, from_gcc))
		return;
	// Compilers disagree on whether a large class with no data takes room.
	supply->stack_lost |= type->passing == PASS_SCALARS && !type->scalar_count;
	take_stack(supply, parameter, MAX(type->alignment, WORD_SIZE));
}

struct location abi_result(bool floating)
{
	return (struct location){LOCATION_REGISTER, floating ? DWARF_XMM0 : DWARF_RAX};
}

void abi_place(struct signature *signature)
{
	struct supply supply = {0};
	VEC_EACH(result, &signature->results) {
		const struct type *type = &result->type;
		bool is_empty = type->passing == PASS_SCALARS && !type->scalar_count;
		// What comes back in memory has its address passed first.
		if (fits_registers(type))
			result->places[0] = abi_result(type->shown == VALUE_FLOAT);
		else if (type->passing == PASS_UNKNOWN || type->passing == PASS_WIDE || is_empty)
			supply.integers_lost = true;
		else if (type->passing != PASS_EXTENDED)
			supply.integers = 1;
	}
	VEC_EACH(parameter, &signature->parameters) {
		memset(parameter->places, 0, sizeof(parameter->places));
		place_parameter(&supply, parameter, signature->from_gcc);
	}
}

bool abi_is_argument_register(const struct type *type, int64_t reg)
{
	if (type->shown == VALUE_FLOAT)
		return reg >= DWARF_XMM0 && reg < DWARF_XMM0 + C_VECTOR_REGISTERS;
	return reg < DWARF_XMM0 && memchr(C_REGISTERS, (int)reg, sizeof(C_REGISTERS));
}
