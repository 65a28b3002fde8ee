// Looks at code that belongs to no known function.
#pragma once

#include "code/binary.h"

// These look at the bytes from `start` up to `limit`, in one range of code, which need not be a function's.

// The first address that holds neither padding nor an abort handler's signature, or `limit`.
uint64_t code_skip_filler(const struct binary *binary, uint64_t start, uint64_t limit);

struct exploration {
	uint64_t end; // of the furthest instruction
	bool is_code, has_indirect_jump;
};

// Follows control from `start`. Appends the targets of its calls, and of the jumps that leave those bytes.
struct exploration code_explore(const struct binary *binary, uint64_t start, uint64_t limit, address_vec *targets);

struct sweep {
	bool is_code, has_syscall;
};

// Decodes one instruction after another.
struct sweep code_sweep(const struct binary *binary, uint64_t start, uint64_t limit);
