#include "features/go/convention.h"

#include "code/go/module.h"
#include "features/go/code_arch.h"

enum {
	WORD_SIZE = 8
};

struct capture go_argument(const struct binary *binary, unsigned index, unsigned offset)
{
	if (go_has_register_arguments(go_module(binary)))
		return (struct capture){.reg = GO_REGISTERS.integers[index]};
	return capture_load((struct capture){.reg = MACHINE_DWARF_SP}, MACHINE_CALL_FRAME_SIZE + offset);
}

// What has been handed out.
struct supply {
	bool has_registers;
	unsigned integers, vectors;
	uint64_t stack;
};

static bool fits_registers(const struct supply *supply, const struct type *type)
{
	if (!supply->has_registers || type->passing != PASS_SCALARS || !type->size)
		return false;
	unsigned vectors = 0;
	for (size_t i = 0; i < type->scalar_count; i++)
		vectors += type->scalars[i].floating;
	unsigned integers = type->scalar_count - vectors;
	return supply->vectors + vectors <= GO_REGISTERS.vector_count &&
	       supply->integers + integers <= GO_REGISTERS.integer_count;
}

// Returns whether it went into registers.
static bool place(struct supply *supply, struct parameter *parameter)
{
	const struct type *type = &parameter->type;
	if (!fits_registers(supply, type)) {
		supply->stack = align_up(supply->stack, type->alignment);
		parameter_place_on_stack(parameter, supply->stack);
		supply->stack += type->size;
		return false;
	}
	for (size_t i = 0; i < type->scalar_count; i++) {
		int64_t number = type->scalars[i].floating ? GO_REGISTERS.first_vector + supply->vectors++
							   : GO_REGISTERS.integers[supply->integers++];
		if (i < ARRAY_SIZE(parameter->places))
			parameter->places[i] = (struct location){LOCATION_REGISTER, number};
	}
	return true;
}

// On the stack come the parameters, the results, and room to spill the parameters that are in registers.
uint64_t go_place_signature(const struct binary *binary, struct signature *signature)
{
	struct supply supply = {.has_registers = go_has_register_arguments(go_module(binary))};
	uint64_t spill = 0;
	VEC_EACH(parameter, &signature->parameters) {
		if (parameter->type.passing == PASS_UNKNOWN)
			return UINT64_MAX;
		if (place(&supply, parameter))
			spill = align_up(spill, parameter->type.alignment) + parameter->type.size;
	}
	supply.integers = supply.vectors = 0;
	supply.stack = align_up(supply.stack, WORD_SIZE);
	VEC_EACH(result, &signature->results) {
		if (result->type.passing == PASS_UNKNOWN)
			return UINT64_MAX;
		place(&supply, result);
	}
	return align_up(supply.stack, WORD_SIZE) + align_up(spill, WORD_SIZE);
}
