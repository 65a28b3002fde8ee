// Turns --args, --when and --usdt into points.
#pragma once

#include "probes/hooks.h"

extern const struct probe_hooks value_probe_hooks;
