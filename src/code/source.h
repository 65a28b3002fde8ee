// Source positions from DWARF, or from a language's own tables. One thread at a time may use a `struct sources`.
#pragma once

#include <elfutils/libdw.h>

#include "code/binary.h"

struct sources;

struct sources *sources_create(const struct binary *binary);
void sources_destroy(struct sources *sources);
// `address` is a function's. Returns the file, which lives as long as `sources`, or NULL.
const char *sources_find(struct sources *sources, uint64_t address, uint32_t *line);
// The entry of the function that starts at `address`, and its unit's. Returns false if there is none.
bool sources_find_function(struct sources *sources, uint64_t address, Dwarf_Die *function, Dwarf_Die *unit);

// libdw inflates compressed sections in place, so each reader gets a handle of its own; or NULL.
Dwarf *binary_open_dwarf(const struct binary *binary);
