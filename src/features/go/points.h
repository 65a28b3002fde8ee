// The points in a Go runtime.
#pragma once

#include "probes/hooks.h"

extern const struct probe_hooks go_probe_hooks;
