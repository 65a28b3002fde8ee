// An address may be one lock now and another later, with no call to say so. Their orders must not be joined.
#pragma once

#include "features/locks/contention.h"

// Keeps only those of `order_cycles` whose locks were each one lock throughout. It may walk the trace again.
void lock_order_confirm(struct locks *locks, struct trace *trace);
