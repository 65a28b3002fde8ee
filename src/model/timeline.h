// Calls and static probes in order of time, without the calls that the recording's minimum duration leaves out.
#pragma once

#include "model/calls.h"

// The hit is as from markers_describe_hit().
typedef void marker_callback(struct call_visitor *visitor, const struct call *hit);

// The visitor needs `enter`, `leave` and `lost`, and gets no tags.
struct walk_summary timeline_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor,
				  marker_callback *marker);
