// The part of `watch` that runs in the drain. It hears of every call, system call and sample, passes them to the
// suspects and the gauges, and sends snapshots to the clerk.
#pragma once

#include "capture/hooks.h"
#include "control/hooks.h"
#include "features/table.h"
#include "probes/hooks.h"

struct watch_settings {
	uint64_t least_ns;       // that a stall takes
	struct clerk *clerk;     // NULL in any other command
	struct metrics *metrics; // or NULL
};

static inline struct watch_settings *watch_settings(const struct selection *selection)
{
	return selection->features[FEATURE_WATCH];
}

extern const struct probe_hooks watch_probe_hooks;
extern const struct control_hooks watch_control_hooks;
extern const struct capture_hooks watch_capture_hooks;
