// --sample.
#pragma once

#include "cli/recording_hooks.h"
#include "probes/hooks.h"

extern const struct recording_hooks samples_recording_hooks;
extern const struct probe_hooks samples_probe_hooks;
