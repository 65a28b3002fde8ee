// Turns a sample's registers and its copy of the stack into functions.
#pragma once

#include "code/spots.h"
#include "features/samples/space.h"

#define MAX_BACKTRACE 128

struct backtrace_frame {
	struct known_module *module;   // NULL for code of unknown origin
	uint32_t function;             // in that module, or NO_INDEX
	uint64_t address;              // in its file, or else in the process
	bool is_patched, is_unpatched; // its module is, in this process. The vDSO is neither
};

struct backtrace {
	struct backtrace_frame frames[MAX_BACKTRACE]; // innermost first
	size_t count;
	bool is_whole;
	bool is_in_weft;
	const struct file_region *unread; // the file that it must have read to go on; or NULL
};

// With `stops_at_traced`, the first traced function is the last frame.
void backtrace_take(struct backtrace *backtrace, struct spots *spots, const struct space *space,
		    const struct raw_sample *sample, bool stops_at_traced);
