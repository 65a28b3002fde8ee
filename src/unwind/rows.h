// Walks a stack for its return addresses, by compact tables that were compiled beforehand. A row says only where the
// caller's stack pointer and frame pointer are; the return address is the word below that stack pointer.
//
// It takes no lock, allocates nothing, makes no system call and calls no library, so the agent can use it anywhere.
#pragma once

#include "base/util.h"

// Where the caller's stack pointer is found.
enum unwind_kind {
	UNWIND_END,
	UNWIND_SP,     // at an offset from the stack pointer
	UNWIND_FP,     // or from the frame pointer
	UNWIND_SAVED,  // in the word this far below the frame pointer, which points to the caller's own
	UNWIND_SIGNAL, // in a signal's context, which the stack pointer points to
};

#define UNWIND_MAX_OFFSET ((1U << 22) - 1)
#define UNWIND_MAX_SLOT 127
#define UNWIND_BUCKET_SHIFT 6

// It holds from `start` to the next row's.
struct unwind_row {
	union {
		uint32_t start; // from the start of the module's code
		struct {
			uint16_t skip, span; // for a bucket's copy: the part of the bucket that it covers
		};
	};
	uint32_t kind : 3;
	uint32_t fp_slot : 7; // the caller's frame pointer is this many words below its stack pointer; 0 if unchanged
	uint32_t offset : 22;
};

#define UNWIND_ROW_BY_FRAME_POINTER                                                                                    \
	{                                                                                                              \
		.kind = UNWIND_FP, .fp_slot = 2, .offset = 2 * sizeof(uint64_t)                                        \
	}

// For each bucket of code there follows a copy of the row that covers most of it, which spares most steps a load.
// Then come the rows, which end with one that starts at UINT32_MAX, and then the index of each bucket's first row.
struct unwind_table {
	uint32_t bucket_count, row_count;
};

struct unwind_module {
	uint64_t code_start, code_size;
	const struct unwind_table *table;
};

struct unwind_walk {
	uint64_t pc, sp, fp;
	bool exact;                      // `pc` is where code was interrupted, and not a return address
	uint64_t stack_start, stack_end; // what may be read
	uint64_t wanted;                 // the address outside that which stopped the walk, or 0
	struct unwind_module module;     // the last one found
	bool (*find_module)(uint64_t pc, struct unwind_module *module);
};

// Stores the callers' addresses, innermost first, and returns how many. It can be called again to go on.
size_t unwind_callers(struct unwind_walk *walk, uint64_t *pcs, size_t capacity);
