// The stacks command.
#pragma once

#include "cli/command.h"

extern const struct command stacks_command;
