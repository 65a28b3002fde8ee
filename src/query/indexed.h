// The trace's index, as a query comes by it: from the cache, or built once if the trace is large.
#pragma once

#include "index/build.h"
#include "query/table.h"

// It starts with the first three fields.
struct index_source {
	struct trace *trace;
	struct filter *filter;
	progress_callback *progress; // or NULL
	bool has_looked, is_usable;
	struct trace_index index;
};

// Whether there is one, or it is worth building.
bool index_source_can_give(struct index_source *source);
// `*out` is NULL if the scan must do without.
struct error *index_source_give(struct index_source *source, enum index_need need, const struct trace_index **out);
// Fails if some rows may have been missed, because the index could not be read.
struct error *index_source_check(const struct index_source *source);
void index_source_deinit(struct index_source *source);
