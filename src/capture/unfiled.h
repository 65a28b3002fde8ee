// Numbers functions that lie in no file: those that an interpreter runs, and those that are compiled at run time.
#pragma once

#include "capture/sink.h"

struct unfiled_function {
	const char *module; // the name to list it under, which must last
	const char *name;
	const char *file; // or NULL
	uint32_t line;
	unsigned flags; // enum function_flag
};

// Returns the trace's number, or NO_INDEX if there are too many.
uint32_t unfiled_number(struct sink *sink, const struct unfiled_function *function);
void unfiled_deinit(struct unfiled *unfiled);
