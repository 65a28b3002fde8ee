// A connection whose tables are a trace's.
#pragma once

#include <sqlite3.h>

#include "query/indexed.h"

struct database {
	sqlite3 *connection;
	struct index_source *source; // which has the trace and the filter
	struct database *copies;     // where tables are copied to be looked up, once there is any
	bool uses_row_ids;           // some statement does
	bool has_row_value_in;       // see row_values.c
	struct walk_summary summary;
};

// Deinitialise it even after a failure.
struct error *database_init(struct database *database, struct index_source *source);
void database_deinit(struct database *database);
