// Looks for the functions that -F names among those that were inlined, and puts points around their copies.
#pragma once

#include "probes/hooks.h"

extern const struct probe_hooks inlined_probe_hooks;
