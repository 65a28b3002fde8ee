// Symbols in code, from the file's own tables, and from its debug file or its MiniDebugInfo.
#pragma once

#include <gelf.h>

#include "code/binary.h"

void symbols_load(struct binary *binary);
// The address of a dynamic symbol of any type, or 0.
uint64_t binary_dynamic_symbol(const struct binary *binary, const char *name);

struct dynamic_table {
	struct cursor symbols, names;
};

struct dynamic_table dynamic_table_of(const struct binary *binary);
// Returns the symbol's name, or NULL past the end of the segment.
const char *dynamic_table_get(struct dynamic_table table, uint64_t index, Elf64_Sym *symbol);

// Walks the static and dynamic symbols of one file, which may be NULL.
struct symbol_walk {
	Elf *elf;
	Elf_Scn *section;
	Elf_Data *data;
	GElf_Shdr header;
	int next;
	GElf_Sym symbol;
};

// Returns the next named symbol's name, or NULL at the end.
const char *symbol_walk_next(struct symbol_walk *walk);
