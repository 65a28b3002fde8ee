// The points on the C library's locks, and on the allocators whose memory holds them.
#pragma once

#include "probes/hooks.h"

extern const struct probe_hooks lock_probe_hooks;
