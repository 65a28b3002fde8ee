// Gathers who let go of each lock while it was waited for, and where a runtime's tasks parked.
#pragma once

#include "features/why/gatherer.h"

// `actor` is what the event's thread runs.
void gather_holder(struct gatherer *gatherer, const struct event *event);
void gather_lock_step(struct gatherer *gatherer, const struct event_context *now, uint32_t actor);
// After the walk.
void gather_last_holders(struct gatherer *gatherer);
