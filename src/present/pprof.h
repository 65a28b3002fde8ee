// A trace as a profile that pprof reads.
#pragma once

#include <stdio.h>

#include "model/calls.h"

// A failure to write shows in ferror(out).
struct walk_summary pprof_write(FILE *out, struct trace *trace, struct filter *filter);
