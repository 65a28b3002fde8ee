// Source positions from DWARF, or from a language's own tables. One thread at a time may use a `struct sources`, and
// the strings that it returns last as long as it does.
#pragma once

#include "code/source_frame.h"
#include "code/units.h"

struct sources;

struct sources *sources_create(const struct binary *binary);
// The same with DWARF from elsewhere, which it takes over. `binary` may be NULL.
struct sources *sources_create_from(const struct binary *binary, struct dwarf_file file);
void sources_destroy(struct sources *sources);
// Opens the DWARF, if that has not been done yet.
const struct units *sources_units(struct sources *sources);
// Why some of the DWARF that has been asked for cannot be read; or NULL.
const char *sources_problem(const struct sources *sources);
// `address` is a function's. Returns the file, or NULL.
const char *sources_find(struct sources *sources, uint64_t address, uint32_t *line);
// The entry of the function that starts at `address`, and its unit's. Returns false if there is none.
bool sources_find_function(struct sources *sources, uint64_t address, Dwarf_Die *function, Dwarf_Die *unit);
// Whether that function's entry says that it has inlined copies too.
bool sources_is_also_inlined(struct sources *sources, uint64_t address);

// The next three are fastest when an address is in the same function as the one before.
// Replaces the frames by those of any instruction. There are none if nothing is known of it.
void sources_find_frames(struct sources *sources, uint64_t address, source_frame_vec *frames);
// Whether the function at the address may have others inlined in it.
bool sources_may_inline(struct sources *sources, uint64_t address);
// Replaces the list by their symbols, with repeats.
void sources_list_inlined(struct sources *sources, uint64_t address, name_vec *symbols);
