// Words for what a recording cost the program, which `record` and `info` share. The figures must have been measured.
#pragma once

#include "base/units.h"
#include "trace/format.h"

// As a fraction of the program's own time.
double overhead_fraction(const struct trace_overhead *overhead);
// As in "1.25x" and "over 20x".
struct label overhead_slowdown(const struct trace_overhead *overhead);
// Its parts, and what they are set against. The caller frees the text.
char *overhead_describe(const struct trace_overhead *overhead);
