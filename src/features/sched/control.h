// What --sched needs of a recording, and of a process that weft attaches to.
#pragma once

#include "control/hooks.h"

extern const struct control_hooks sched_control_hooks;
