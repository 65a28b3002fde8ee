// Gives libdw the sections of an ELF file in a form that it reads. Before version 0.189 it cannot inflate zstd.
#pragma once

#include <elfutils/libdw.h>

#include "base/error.h"
#include "base/vec.h"

struct dwarf_sections {
	Elf *elf;            // the file
	Elf *stand_in;       // what libdw reads in its place, or NULL
	VEC(void *) buffers; // that those two point into
};

// `fd` must stay open. `*dwarf` is NULL if the file has no DWARF. An error is a phrase that lacks its subject, as in
// "is damaged; ...". libdw will not look for a dwz file by itself. Call dwarf_sections_deinit() whatever this returns.
struct error *dwarf_sections_open(struct dwarf_sections *sections, int fd, Dwarf **dwarf);
// After dwarf_end(). Takes zeroed ones too.
void dwarf_sections_deinit(struct dwarf_sections *sections);
