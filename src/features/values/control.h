// Values' part in following a process.
#pragma once

#include "control/hooks.h"

extern const struct control_hooks values_control_hooks;
