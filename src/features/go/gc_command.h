// The gc command.
#pragma once

#include "cli/reading.h"
#include "features/go/collector.h"

extern const struct command gc_command;

// Prints in the reading's format, into its open result.
void gc_print(struct reading *reading, const struct collector *collector);
