// The cgo command.
#pragma once

#include "cli/reading.h"
#include "features/go/crossings.h"

extern const struct command cgo_command;

// Prints in the reading's format, into its open result.
void cgo_print(struct reading *reading, const struct crossings *crossings);
