// The incidents command.
#pragma once

#include "cli/command.h"

extern const struct command incidents_command;
