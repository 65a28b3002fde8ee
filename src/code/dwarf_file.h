// Opens the DWARF in an ELF file. libdw inflates compressed sections in place, so each reader opens one of its own.
#pragma once

#include "code/binary.h"
#include "code/dwarf_sections.h"

struct dwarf_file {
	Dwarf *dwarf;   // or NULL
	char *problem;  // if there is DWARF, and some or all of it cannot be read: why, and what to do. Or NULL
	bool lacks_dwz; // so any type or name may be missing, though the lines are there

	// Private
	struct dwarf_sections sections, dwz_sections;
	Dwarf *dwz;
	int dwz_fd; // open only if there is `dwz`
};

// `fd` must stay open. `path` is the module's, for messages and to find its .dwp, and `root` is as a binary's.
struct dwarf_file dwarf_file_open(int fd, const char *path, const char *root);
// From its debug file, or else from itself.
struct dwarf_file binary_open_dwarf(const struct binary *binary);
// Takes a zeroed one too.
void dwarf_file_deinit(struct dwarf_file *file);
