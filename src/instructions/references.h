// What a decoded function refers to.
#pragma once

#include "code/binary.h"
#include "instructions/code.h"

// Appends the addresses that the function computes: for an ifunc resolver, the candidates.
void code_addresses_taken(const struct binary *binary, uint32_t function, const struct code *code,
			  address_vec *addresses);
// Appends the addresses that it reads, writes or computes.
void code_variables(const struct binary *binary, uint32_t function, const struct code *code, address_vec *addresses);
// Appends, in the order of the code, the targets of its direct calls and the constants that may be addresses.
void code_calls_and_constants(const struct binary *binary, uint32_t function, const struct code *code,
			      address_vec *calls, address_vec *constants);
