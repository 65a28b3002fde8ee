// The steps of binary_load_functions(), in order.
#pragma once

#include <gelf.h>

#include "code/binary.h"

void debug_file_load(struct binary *binary);
void symbols_load(struct binary *binary);
void relocations_load(struct binary *binary);
// In place of symbols_load(), eh_frame_load() and what is made of them. Returns false if there is no entry.
bool cached_load(struct binary *binary);
void cached_save(const struct binary *binary);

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
