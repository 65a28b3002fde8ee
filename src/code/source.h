// Source positions from DWARF or Go's tables. One thread at a time may use a `struct sources`.
#pragma once

#include "code/binary.h"

struct sources;

struct sources *sources_create(const struct binary *binary);
void sources_destroy(struct sources *sources);
// `address` is a function's. Returns the file, which lives as long as `sources`, or NULL.
const char *sources_find(struct sources *sources, uint64_t address, uint32_t *line);
