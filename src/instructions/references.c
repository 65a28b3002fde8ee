#include "instructions/references.h"

#include "instructions/read.h"

static void add_targets(const struct binary *binary, uint32_t index, const struct code *code,
			enum instruction_trait trait, address_vec *addresses)
{
	uint64_t address = binary->functions.items[index].address;
	const uint8_t *bytes = binary_at(binary, address).at;
	for (uint32_t i = 0; i < code->instruction_count; i++)
		if (code->instructions[i].traits & trait)
			VEC_PUSH(addresses, instruction_target(&code->instructions[i], bytes, address));
}

void code_addresses_taken(const struct binary *binary, uint32_t index, const struct code *code, address_vec *addresses)
{
	add_targets(binary, index, code, TRAIT_TAKES_ADDRESS, addresses);
}

void code_variables(const struct binary *binary, uint32_t index, const struct code *code, address_vec *addresses)
{
	add_targets(binary, index, code, TRAIT_RELATIVE, addresses);
}

void code_calls_and_constants(const struct binary *binary, uint32_t index, const struct code *code, address_vec *calls,
			      address_vec *constants)
{
	uint64_t address = binary->functions.items[index].address;
	const uint8_t *bytes = binary_at(binary, address).at;
	code_addresses_taken(binary, index, code, constants);
	for (uint32_t i = 0; i < code->instruction_count; i++) {
		const struct instruction *at = &code->instructions[i];
		struct instruction again;
		struct instruction_extras extras;
		if (at->kind == KIND_CALL)
			VEC_PUSH(calls, instruction_target(at, bytes, address));
		else if (instruction_decode(bytes + at->offset, at->length, &again, &extras) && extras.immediate)
			VEC_PUSH(constants, extras.immediate);
	}
}
