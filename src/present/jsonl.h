// One JSON object on a line for each call, with all that is needed to mix it with other machines' rows.
#pragma once

#include <stdio.h>

#include "model/calls.h"

// A failure to write shows in ferror(out).
struct walk_summary jsonl_write(FILE *out, struct trace *trace, struct filter *filter);
