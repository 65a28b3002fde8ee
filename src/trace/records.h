// Turns the records of a trace's file into a struct trace.
#pragma once

#include "trace/trace.h"

// `trace` starts zeroed.
void records_init(struct trace *trace);
// Adds the records in a chunk's column, which must last as long as the trace. Returns false at the first that is
// malformed, or that refers to something that does not exist.
bool records_read(struct trace *trace, struct cursor column);
// After the last of them.
void records_conclude(struct trace *trace);
void records_deinit(struct trace *trace);
