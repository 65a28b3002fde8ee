// Hits of static probes.
#pragma once

#include "model/calls.h"

// Returns false unless the sighting is one that passes the filters. Otherwise it describes it as a call of no length,
// whose `function` is the static probe and whose `frame` is the innermost open call, or NULL. The values borrow the
// event's bytes.
bool markers_describe_hit(const struct trace *trace, const struct event_context *now, struct call *hit,
			  struct call_values *values);
