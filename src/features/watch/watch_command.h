// The watch command.
#pragma once

#include "cli/command.h"

extern const struct command watch_command;
