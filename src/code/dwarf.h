// What the readers of DWARF share.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "features/values/signature.h"

// libdw inflates compressed sections in place, so each reader gets a handle of its own; or NULL.
Dwarf *binary_open_dwarf(const struct binary *binary);
// The entry of the function that starts at `address`, and its unit's. Returns false if there is none.
bool sources_find_function(struct sources *sources, uint64_t address, Dwarf_Die *function, Dwarf_Die *unit);

// These look through abstract origins and specifications.
static inline bool die_follow(Dwarf_Die *die, unsigned name, Dwarf_Die *to)
{
	Dwarf_Attribute attribute;
	return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), to);
}

static inline uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t absent)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;
	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) ? absent : number;
}

static inline bool die_flag(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	bool flag;
	return !dwarf_formflag(dwarf_attr_integrate(die, name, &attribute), &flag) && flag;
}

#define DIE_EACH_CHILD(child, parent)                                                                                  \
	for (Dwarf_Die child, *more_##child = dwarf_child(parent, &child) ? NULL : &child; more_##child;               \
	     more_##child = dwarf_siblingof(&child, &child) ? NULL : &child)

// Its own DW_AT_const_value.
bool die_constant(Dwarf_Die *die, uint64_t *value);
// The type of a parameter, or of a function's result.
struct type die_type(Dwarf_Die *owner, int language, struct enumerations *enumerations);
