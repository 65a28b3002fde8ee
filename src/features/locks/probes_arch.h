// The code of the probes that take and release a lock. The machine's folder implements this.
#pragma once

#include "layout/point.h"

// At the entry of a function that takes one. The point's word is a LOCK_WORD, and it captures no values.
extern const struct custom_probe_ops LOCK_PROBE_OPS;
// An ordinary point with one value, after which the next lock does not count as taken straight after another.
extern const struct custom_probe_ops UNLOCK_PROBE_OPS;
