// Sets sampling up for a recording.
#pragma once

#include "control/hooks.h"

extern const struct control_hooks samples_control_hooks;
