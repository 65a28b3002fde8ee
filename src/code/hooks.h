// How a feature reads the tables that its language's compiler leaves in a binary, beside ELF's and DWARF's. A feature
// that has these hooks has all of them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/feature.h"
#include "code/source_frame.h"
#include "code/unwind_rows.h"

struct binary;
struct function;

struct code_hooks {
	// If the binary has the language's tables, sets its `language` and `language_tables` and adds their symbols.
	void (*load)(struct binary *binary);
	// Whether an ELF symbol only labels a place, whatever its type says.
	bool (*is_false_symbol)(const char *name);
	// Once the functions have been found: corrects those that the tables list, and sets their `language_record`.
	void (*describe_functions)(struct binary *binary);
	void (*destroy)(void *tables);

	// The rest take a function that has a `language_record`. Any thread may call them.
	// The bytes that it has put on the stack when it is at `address`, or -1.
	int (*frame_size)(const struct binary *binary, const struct function *function, uint64_t address);
	// Appends its rows for the unwind table.
	void (*frame_rows)(const struct binary *binary, const struct function *function, unwind_row_vec *rows);
	// Whether nothing ever calls it, since stacks start there.
	bool (*begins_stack)(const struct binary *binary, const struct function *function);
	// The offset at which the runtime may resume it, as it would at a landing pad; or 0.
	uint32_t (*resumption)(const struct binary *binary, const struct function *function);
	// The file where it begins, or NULL.
	const char *(*source)(const struct binary *binary, const struct function *function, uint32_t *line);
	// Appends those of one of its instructions.
	void (*source_frames)(const struct binary *binary, const struct function *function, uint64_t address,
			      source_frame_vec *frames);
	// Appends the functions that are inlined in it, with repeats.
	void (*inlined_names)(const struct binary *binary, const struct function *function, name_vec *names);
};
