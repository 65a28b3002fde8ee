// Makes a flight recorder's segment smaller, so that it can outlast the window: short calls become counts, short sleeps
// go, and samples are thinned out. What is open at either end of the segment stays.
#pragma once

#include "base/bytes.h"
#include "trace/trace.h"

// Keeps what took at least `least_ns`. Returns false, and changes nothing, if there are values, or too much is left.
// Otherwise `*removed` grows by the number of events that have gone.
bool condense(byte_vec *chunks, const struct trace *outline, uint64_t from_ns, uint64_t least_ns, uint64_t *removed);
