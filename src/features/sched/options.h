// --sched, and what it means for a recording.
#pragma once

#include "cli/recording_hooks.h"

extern const struct recording_hooks sched_recording_hooks;
