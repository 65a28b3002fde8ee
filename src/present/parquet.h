// The rows of jsonl.h as a Parquet file. Debian has no library that writes one, and a writer needs little of the
// format.
#pragma once

#include <stdio.h>

#include "model/calls.h"

struct walk_summary parquet_write(FILE *out, struct trace *trace, struct filter *filter);
