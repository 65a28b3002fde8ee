// Where the calling conventions and static probes keep values. The architecture's folder implements this.
#pragma once

#include "features/values/signature.h"
#include "instructions/arch.h"
#include "layout/point.h"

// Sets the places of parameters and results by C's convention, as far as their types tell.
void abi_place(struct signature *signature);
// Whether the convention of C may pass this type in that register.
bool abi_is_argument_register(const struct type *type, int64_t reg);
// Where it returns a scalar.
struct location abi_result(bool floating);

// Follows the prologue of a function that was not optimised, and sets the parameters' arrivals as far as they are
// plain.
void abi_find_arrivals(const struct binary *binary, const struct function *function, parameter_vec *parameters);

// Whether some caller goes on to read the function's result.
bool abi_result_is_read(const struct binary *binary, const call_site_vec *calls, uint64_t address, bool floating);

// An operand of a static probe. With `in_memory` the value is at `base + index * scale + displacement`.
struct probe_operand {
	struct capture base, index;
	uint8_t scale;
	int32_t displacement;
	bool in_memory;
};

// Takes an operand in the assembler's syntax. Returns false if it is not understood.
bool abi_parse_operand(const struct binary *binary, const char *text, struct probe_operand *operand);
