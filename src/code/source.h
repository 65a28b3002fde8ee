// Source positions from DWARF, or from a language's own tables. One thread at a time may use a `struct sources`.
#pragma once

#include "code/units.h"

struct sources;

struct sources *sources_create(const struct binary *binary);
void sources_destroy(struct sources *sources);
// Opens the DWARF, if that has not been done yet.
const struct units *sources_units(struct sources *sources);
// `address` is a function's. Returns the file, which lives as long as `sources`, or NULL.
const char *sources_find(struct sources *sources, uint64_t address, uint32_t *line);
// The entry of the function that starts at `address`, and its unit's. Returns false if there is none.
bool sources_find_function(struct sources *sources, uint64_t address, Dwarf_Die *function, Dwarf_Die *unit);
