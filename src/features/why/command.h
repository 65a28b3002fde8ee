// The why command.
#pragma once

#include "cli/hooks.h"

extern const struct command_hooks why_command_hooks;
