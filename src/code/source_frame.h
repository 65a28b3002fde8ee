// One level of the source that an instruction was compiled from.
#pragma once

#include "base/vec.h"

// The strings last as long as whatever has found them. A file is NULL, and a line 0, if it is not known.
struct source_frame {
	const char *symbol; // of an inlined function; NULL for the one that holds the code
	const char *first_file;
	uint32_t first_line; // where that inlined function begins
	uint64_t copy;       // tells this copy of it from the others in the function that holds it
	uint64_t entry;      // the address at which the compiler says that the copy begins, or 0

	const char *file;
	uint32_t line;
};

// Innermost first.
typedef VEC(struct source_frame) source_frame_vec;
typedef VEC(const char *) name_vec;
