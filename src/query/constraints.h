// Which of a query's constraints a scan can use, and what their values come to. SQLite tests every row again, so a scan
// may return too much.
#pragma once

#include "query/scan.h"

// What each of a scan's arguments is for.
enum use {
	USE_FUNCTION = 'f',
	USE_FUNCTIONS = 'i',
	USE_LIKE = 'l',
	USE_GLOB = 'g',
	USE_TID = 't',
	USE_FROM = '>',
	USE_TO = '<',
	USE_TIME = '=',
	USE_ID = 'n',
	USE_LEAST_ID = ')',
	USE_MOST_ID = '(',
	USE_PARENT = 'p',
	USE_LEAST_DURATION = 'd',
	USE_LEAST_ELAPSED = 'e',
	USE_NOTHING = '-',
};

// `index` is one of the constraints.
enum use constraint_use(const struct sql_table *table, sqlite3_index_info *info, int index);
// The order in which a scan with the trace's index should give its rows, if the query wants only the first few.
enum scan_order constraints_order(const struct sql_table *table, sqlite3_index_info *info);
bool constraints_have_limit(const sqlite3_index_info *info);
void constraint_apply(struct scan *scan, enum use use, sqlite3_value *value);
// The SQL function loosen(X), which gives the same for any two values that some affinity or collation takes as equal.
void constraint_loosen(sqlite3_context *result, int count, sqlite3_value **arguments);
