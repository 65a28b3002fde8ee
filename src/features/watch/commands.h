// The watch, incidents and stacks commands.
#pragma once

#include "cli/hooks.h"

extern const struct command_hooks watch_command_hooks;
