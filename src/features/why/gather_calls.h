// Gathers system calls, and the channels that they used. `actor` is what the event's thread runs.
#pragma once

#include "features/why/gatherer.h"

// `lock` is the one that it waits for, or NO_INDEX.
void gather_call_start(struct gatherer *gatherer, const struct event_context *now, uint32_t lock);
void gather_call_end(struct gatherer *gatherer, const struct event_context *now);
void gather_thread_end(struct gatherer *gatherer, uint32_t thread);
void gather_transfer(struct gatherer *gatherer, const struct event_context *now, uint32_t actor);
// After the walk.
void gather_order_channels(struct history *history);
