// MiniDebugInfo, which Fedora and its relatives leave in a stripped file: the section .gnu_debugdata holds another ELF
// file, compressed with xz, that has the symbols of the functions which are not exported.
#pragma once

#include <libelf.h>
#include <stdbool.h>

// Returns that file's bytes, which the caller frees; or NULL if there is none, or it is damaged.
char *mini_debug_inflate(Elf *elf, size_t *size);
// Whether the section is there, but does not begin and end as xz does. This is quick, as it inflates nothing.
bool mini_debug_is_foreign(Elf *elf);
