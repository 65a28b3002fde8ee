// Fills a history in, from one pass over a trace.
#pragma once

#include "features/why/history.h"

struct gathering;

// The pass's filter must hide nothing. Only what reaches into the time from `from_ns` to `to_ns` is kept.
struct gathering *gathering_begin(struct history *history, struct pass *pass, uint64_t from_ns, uint64_t to_ns);
// Once the pass has run. It fails if there was more than a history may hold.
struct error *gathering_end(struct gathering *gathering);
