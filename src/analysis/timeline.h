// Walks a trace's calls in order of time, and keeps from the visitor those that were recorded only for their totals.
#pragma once

#include "analysis/calls.h"

// Like calls_walk(). The visitor's `enter`, `leave` and `lost` are used, and must all be there; tags are not.
struct walk_summary timeline_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor);
