// The goroutines command.
#pragma once

#include "cli/command.h"

extern const struct command goroutines_command;
