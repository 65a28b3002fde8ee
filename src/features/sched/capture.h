// Merges each thread's spans off the CPU into its own events, so that readers see one stream.
#pragma once

#include "capture/hooks.h"

extern const struct capture_hooks sched_capture_hooks;
