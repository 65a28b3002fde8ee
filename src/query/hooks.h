// What SQL asks of features.
#pragma once

#include "model/call.h"
#include "query/table.h"

struct query_hooks {
	// The feature's table, and the name of the one that help lists just before it: the core's or an earlier
	// feature's.
	const struct sql_table *table;
	const char *listed_after;

	// The columns that show the payloads in the table of calls; the last has no name. `column` counts among those.
	const struct sql_column *payload_columns;
	void (*payload_cell)(const struct trace *trace, uint32_t function, const struct call_payloads *payloads,
			     int column, sqlite3_context *result);
};
