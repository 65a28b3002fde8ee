// Where functions begin in their source files. If the debug information is compressed, reading it takes longer than
// many recordings do, so the cache keeps the answers.
#pragma once

#include "code/binary.h"

typedef void position_callback(void *context, uint32_t function, const char *file, uint32_t line);

// Whether unpacking its debug information would take a good while.
bool positions_are_packed(const struct binary *binary);
// Reports those of the functions whose position is known.
void positions_find(const struct binary *binary, const index_vec *functions, position_callback *report, void *context);
