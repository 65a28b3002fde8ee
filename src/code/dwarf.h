// What the readers of DWARF share.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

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

// Its mangled name if it has one, or else its plain one; or NULL.
static inline const char *die_symbol(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	const char *symbol = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
	if (!symbol)
		symbol = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
	return symbol ? symbol : dwarf_diename(die);
}

#define DIE_EACH_CHILD(child, parent)                                                                                  \
	for (Dwarf_Die child, *more_##child = dwarf_child(parent, &child) ? NULL : &child; more_##child;               \
	     more_##child = dwarf_siblingof(&child, &child) ? NULL : &child)
