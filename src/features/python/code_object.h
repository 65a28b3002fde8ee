// Reads a code object in another process, which goes on running meanwhile.
#pragma once

#include "features/python/layout.h"
#include "target/remote.h"

// The line holds from that offset in the bytecode until the next one's.
struct line_start {
	uint32_t offset, line;
};

typedef VEC(struct line_start) line_start_vec;

struct code_object {
	char *name, *file;
	uint32_t first_line;
	line_start_vec lines;
};

// Returns false unless the object still has that hash. Call code_object_deinit() either way.
bool code_object_read(struct code_object *code, const struct remote *remote, const struct python_layout *layout,
		      uint64_t address, uint32_t hash);
void code_object_deinit(struct code_object *code);
// Or 0.
uint32_t line_at_offset(const line_start_vec *lines, uint32_t offset);
