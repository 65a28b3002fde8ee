// The functions that weft adds to SQL: percentile(), histogram() and bucket().
#pragma once

#include <sqlite3.h>

#include "base/vec.h"

void aggregates_register(sqlite3 *connection);

struct bucket {
	int64_t from, to; // the second is not in it
	uint64_t count;
};

typedef VEC(struct bucket) bucket_vec;

// Returns false unless the text is what histogram() gives.
bool histogram_parse(const char *text, bucket_vec *buckets);
