// What unwinding needs to know of the places that stacks have been at. Few places come up again and again, and working
// one out takes far longer than stepping by it. A zeroed cache is empty.
#pragma once

#include "base/map.h"
#include "code/binary.h"
#include "unwind/cfi_step.h"

enum step_kind {
	STEP_BY_RULES,
	STEP_BY_SIZE, // the caller's stack pointer is `frame_size` above this one
	STEP_BY_FRAME_POINTER,
	STEP_OUTERMOST,
	STEP_NOWHERE, // its caller is on another stack
};

struct spot {
	const struct binary *binary;
	uint64_t address;
	uint32_t function; // in its module, or NO_INDEX
	bool is_linkage;   // it only passes a call on to another module
	uint8_t step;
	uint32_t frame_size;
	struct cfi_cie cie;
	struct cfi_row row;
};

struct spots {
	VEC(struct spot) spots;
	struct map index_by_key;
};

void spots_deinit(struct spots *spots);
// `address` is the file's own. The result is good until the next call.
const struct spot *spots_find(struct spots *spots, const struct binary *binary, uint64_t address);
// Makes the frame its caller's. `spot` is NULL in unknown code.
enum cfi_outcome spot_step(const struct spot *spot, const struct unwind_memory *memory, struct unwind_frame *frame);
