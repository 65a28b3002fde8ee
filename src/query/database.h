// A connection whose tables are a trace's.
#pragma once

#include "query/tables.h"

struct database {
	sqlite3 *connection;
	struct reading *reading;
	struct database *copies; // where tables are copied to be looked up, once there is any
	bool uses_row_ids;       // some statement does
	bool has_row_value_in;   // see row_values.c
	struct walk_summary summary;
};

// Deinitialise it even after a failure.
struct error *database_init(struct database *database, struct reading *reading);
void database_deinit(struct database *database);

// row_values.c
bool query_may_have_row_value_in(const char *query);

// aggregates.c
void aggregates_register(sqlite3 *connection);

struct bucket {
	int64_t from, to; // the second is not in it
	uint64_t count;
};

typedef VEC(struct bucket) bucket_vec;

// Returns false unless the text is what histogram() gives.
bool histogram_parse(const char *text, bucket_vec *buckets);
