// The annotate command.
#pragma once

#include "cli/command.h"

extern const struct command annotate_command;
