// Finds the contention that libweft-unwind would cure.
#pragma once

#include "features/locks/contention.h"

// The time that was waited for locks that an unwinder took for itself.
uint64_t unwinders_wait_ns(const struct locks *locks, struct trace *trace);
