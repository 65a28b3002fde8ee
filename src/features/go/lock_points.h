// The points on Go's semaphores and channels.
#pragma once

#include "probes/plan.h"

// Go's locks are inlined until they must wait, so only waits can be seen. A channel is known by its inner lock.
void go_add_lock_points(struct plan *plan);
