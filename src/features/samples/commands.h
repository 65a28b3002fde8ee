// The commands that samples bring, and their section of the viewer.
#pragma once

#include "cli/hooks.h"

extern const struct command_hooks samples_command_hooks;
