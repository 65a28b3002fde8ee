// The points at which Go's runtime moves between stacks. Without them, no other probe in the module can be trusted.
#pragma once

#include "probes/plan.h"

// Nothing is added until every switch has been recognised. Returns the name of a function whose switches were not, or
// NULL. With `gated`, the agent is told of each switch that may mute or unmute the thread.
const char *go_add_switch_points(struct plan *plan, bool gated);
