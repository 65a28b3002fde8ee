// Go's table of functions, which its runtime needs for stack traces and collection.
#pragma once

#include "code/go/module.h"
#include "code/source_frame.h"
#include "code/unwind_rows.h"

struct go_function {
	const char *name;
	uint32_t recovery;       // the offset at which a recovered panic resumes, or 0
	bool wrapper;            // the compiler wrote it
	uint64_t wrapped;        // the function that such a wrapper calls, if the table says; else 0
	uint32_t arguments_size; // what its caller sets aside on the stack
};

// The table must have been found. Its last entry only ends the one before.
uint64_t go_table_address(const struct binary *binary, uint32_t index);
// The first adds symbols, and the second corrects the functions that were made from them.
void go_add_symbols(struct binary *binary);
void go_describe_functions(struct binary *binary);

// The rest take a function whose `language_record` is set.
struct go_function go_function_of(const struct binary *binary, const struct function *function);
// The bytes that the function has put on the stack when it is at `address`, or -1.
int go_frame_size(const struct binary *binary, const struct function *function, uint64_t address);
void go_frame_rows(const struct binary *binary, const struct function *function, unwind_row_vec *rows);
// The file where it begins, or NULL.
const char *go_source(const struct binary *binary, const struct function *function, uint32_t *line);
void go_source_frames(const struct binary *binary, const struct function *function, uint64_t address,
		      source_frame_vec *frames);

// Appends the functions that are inlined in it, with repeats.
void go_inlined_names(const struct binary *binary, const struct function *function, name_vec *names);
// The innermost function that is inlined at `*offset`, or NULL. Moves `*offset` to where that was called.
const char *go_inlined_at(const struct binary *binary, const struct function *function, uint32_t *offset);
