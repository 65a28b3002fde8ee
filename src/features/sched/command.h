// The sched command.
#pragma once

#include "cli/hooks.h"

extern const struct command_hooks sched_command_hooks;
