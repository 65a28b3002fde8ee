// What a file's .eh_frame says about its functions: where they lie, what is on the stack, and where handlers start.
#pragma once

#include "code/binary.h"
#include "code/unwind_rows.h"

enum frame_shape {
	FRAME_UNKNOWN,
	FRAME_EMPTY,     // only the return address is on the stack, as at a call or a tail call
	FRAME_BUILT,     // more is
	FRAME_OUTERMOST, // there is no caller
	FRAME_SIGNAL,    // the code that a signal handler returns to
};

// Fills `binary->frames`.
void eh_frame_load(struct binary *binary);
enum frame_shape eh_frame_shape(const struct binary *binary, const struct function *function, uint64_t address);
// Appends the addresses where an exception can resume. Returns false if the table is unreadable.
bool eh_frame_landing_pads(const struct binary *binary, const struct function *function, address_vec *pads);
// Appends an entry's rows for the compact table, in order.
void eh_frame_rows(const struct binary *binary, const struct frame *frame, unwind_row_vec *out);
