// The locks command, and its result in the viewer.
#pragma once

#include "cli/hooks.h"

extern const struct command_hooks locks_command_hooks;
