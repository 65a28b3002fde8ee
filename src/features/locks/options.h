// --locks, and what it means for a recording.
#pragma once

#include "cli/recording_hooks.h"
#include "control/hooks.h"

extern const struct recording_hooks locks_recording_hooks;
extern const struct control_hooks locks_control_hooks;
