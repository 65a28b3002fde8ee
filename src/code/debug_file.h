// Finds separate debug files, in the places where debuggers look. Nothing here reaches the network, but what a
// debuginfod server has sent before is found, as long as one is set.
#pragma once

#include "code/binary.h"

// Sets `debug_elf`, `debug_fd` and `dwz_fd`, if there are such files.
void debug_file_load(struct binary *binary);
// For a module of which only these are known; `path` may be "". Returns its debug file, or else the file at `path` if
// that is the same build and has a symbol table, or else -1.
int debug_file_find(const char *build_id, const char *path);

// Whether it is the 1 to 64 bytes, in lower-case hex, that elf_build_id() gives. Nothing else is safe in a path.
bool debug_file_is_build_id(const char *text);
// Whether it is an ELF file with this build id, and has symbols or DWARF.
bool debug_file_matches(int fd, const char *build_id);
bool debug_file_has_dwarf(Elf *elf);

// dwz moves what the debug files of a package have in common to a file of its own, which each of them names.
struct dwz_link {
	char *path, *build_id; // both NULL if there is no link
};

struct dwz_link dwz_link_read(int fd);
void dwz_link_deinit(struct dwz_link *link);
// `fd` is the file that has the link, and `root` is as a binary's. Returns -1 if there is no such file.
int debug_file_find_dwz(int fd, const struct dwz_link *link, const char *root);
