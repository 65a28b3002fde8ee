// Builds an index, in one walk on all cores.
#pragma once

#include "index/index.h"

// Hears what part of the work is done, from 0 to 1.
typedef void progress_callback(double done);

// Does nothing if it is ready. `progress` may be NULL.
struct error *index_build(struct trace_index *index, progress_callback *progress);
