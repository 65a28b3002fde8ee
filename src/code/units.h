// Finds the unit of DWARF that describes an address. It keeps an index of its own, since clang writes no
// .debug_aranges.
#pragma once

#include "code/dwarf_file.h"

struct unit_range {
	uint64_t start, end;
	Dwarf_Die unit;
};

struct units {
	struct dwarf_file file;
	VEC(struct unit_range) ranges; // by address
	uint64_t code_start;           // what the linker has discarded seems to lie before this
};

// Takes over the file.
void units_init(struct units *units, struct dwarf_file file);
void units_deinit(struct units *units);
// Or NULL. Its table of lines is the one to use.
Dwarf_Die *units_find(const struct units *units, uint64_t address);
// The unit that has the entries, which may be in a file of their own.
Dwarf_Die unit_with_entries(Dwarf_Die *unit);
