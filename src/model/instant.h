// An instant is an event that readers show among the calls, as if it were a call of no length.
#pragma once

#include "model/visitor.h"

// It points into itself and into its event, so it is not to be copied or kept.
struct instant {
	const char *name;
	// Its `function` is the event's detail, its `frame` the innermost open call or NULL, and its payload an
	// entry's.
	struct call call;
	struct call_payloads payloads;
};

bool instants_are_in(const struct trace *trace);
// Returns false unless the event is an instant that passes the filters.
bool instant_from_event(struct instant *instant, const struct trace *trace, const struct event_context *now);
