// The points on the system calls that can sleep.
#pragma once

#include "probes/hooks.h"

extern const struct probe_hooks sched_probe_hooks;
