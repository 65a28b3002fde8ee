// The inlined functions within one function, as DWARF has them. A zeroed set is empty.
#pragma once

#include <elfutils/libdw.h>

#include "base/vec.h"

// One copy of an inlined function. It comes after the one that it is in.
struct scope {
	Dwarf_Die die;
	uint32_t parent; // or NO_INDEX
};

struct scope_range {
	uint64_t start, end;
	uint32_t scope;
};

struct scopes {
	VEC(struct scope) all;
	VEC(struct scope_range) ranges; // in the order of their scopes
};

// Replaces what the set holds.
void scopes_read(struct scopes *scopes, Dwarf_Die *function);
void scopes_deinit(struct scopes *scopes);
// The innermost at the address, or NO_INDEX.
uint32_t scopes_find(const struct scopes *scopes, uint64_t address);
