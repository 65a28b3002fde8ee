// Go's part in following a process.
#pragma once

#include "control/hooks.h"

extern const struct control_hooks go_control_hooks;
