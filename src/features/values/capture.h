// Puts captured values into a trace's events, and describes them in its records.
#pragma once

#include "capture/hooks.h"
#include "features/values/settings.h"

extern const struct capture_hooks values_capture_hooks;

// Writes the records of those that have been chosen since the last time. The drain's lock is held.
void values_describe_probes(struct sink *sink, const chosen_probe_vec *probes);
