// Fills a history in, from one walk over a trace.
#pragma once

#include "features/why/history.h"

// Only what reaches into the time from `from_ns` to `to_ns` is kept. It fails if that is more than a history may hold.
struct error *history_gather(struct history *history, uint64_t from_ns, uint64_t to_ns);
