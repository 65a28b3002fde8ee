// What the unwind tables say about a function.
#pragma once

#include "code/binary.h"

enum frame_shape {
	FRAME_UNKNOWN,
	FRAME_EMPTY,     // only the return address is on the stack, as at a call or a tail call
	FRAME_BUILT,     // more is
	FRAME_OUTERMOST, // there is no caller
	FRAME_SIGNAL,    // the code that a signal handler returns to
};

enum frame_shape eh_frame_shape(const struct binary *binary, const struct function *function, uint64_t address);
// Appends the addresses where an exception can resume. Returns false if the table is unreadable.
bool eh_frame_landing_pads(const struct binary *binary, const struct function *function, address_vec *pads);
// The address of .eh_frame, from that of .eh_frame_hdr.
uint64_t eh_frame_from_header(const struct binary *binary, uint64_t header_address);
