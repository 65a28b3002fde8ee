// Calls and instants in order of time, without the calls that the recording's minimum duration leaves out.
#pragma once

#include "model/calls.h"

// These are the two parts of a struct instant.
typedef void instant_callback(struct call_visitor *visitor, const char *name, const struct call *instant);

// The visitor needs `enter`, `leave` and `lost`, and gets no tags.
struct walk_summary timeline_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor,
				  instant_callback *on_instant);
