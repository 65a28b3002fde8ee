// Reduces a type in DWARF to what decides how it is passed and shown.
#pragma once

#include "features/values/language.h"

// The language of a unit in DWARF.
struct dialect {
	int number;
	const struct value_language *own; // NULL unless it has a calling convention of its own
};

// The type of a parameter, or of a function's result.
struct type die_type(Dwarf_Die *owner, struct dialect dialect, struct enumerations *enumerations);
// Its own DW_AT_const_value.
bool die_constant(Dwarf_Die *die, uint64_t *value);
void enumerations_deinit(struct enumerations *enumerations);
