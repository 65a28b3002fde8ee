// Opens the DWARF in an ELF file. libdw inflates compressed sections in place, so each reader opens one of its own.
#pragma once

#include <elfutils/libdw.h>

#include "code/binary.h"

struct dwarf_file {
	Dwarf *dwarf;  // or NULL
	char *problem; // if there is DWARF, and some or all of it cannot be read: why, and what to do. Or NULL
};

// `fd` must stay open. `path` is for messages, and `root` is as a binary's.
struct dwarf_file dwarf_file_open(int fd, const char *path, const char *root);
// From its debug file, or else from itself.
struct dwarf_file binary_open_dwarf(const struct binary *binary);
// Takes a zeroed one too.
void dwarf_file_deinit(struct dwarf_file *file);
