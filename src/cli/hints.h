// Says where a function without a name is, by the nearest function with one that calls it.
#pragma once

#include "trace/trace.h"

// Takes a flag for each function. Returns such a caller for each that is flagged, or NO_INDEX. The caller frees those.
uint32_t *hints_find(struct trace *trace, const bool *wanted);
