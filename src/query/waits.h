// What the tables of waits have in common, whichever feature's they are.
#pragma once

#include "model/wait.h"
#include "query/scan.h"

// Every such table begins with these. The last is the object waited for, under a name that suits the table.
// clang-format off
#define WAIT_COLUMNS(object) \
	{"pid", "INTEGER"}, \
	{"tid", "INTEGER"}, \
	{SQL_TASK, "INTEGER"}, \
	{"start_ns", "INTEGER"}, \
	{"duration_ns", "INTEGER"}, \
	{"stack", "TEXT", "innermost first, as in 'lock < step < main'"}, \
	{object, "TEXT"}
// clang-format on

enum wait_column {
	WAIT_COLUMN_PID,
	WAIT_COLUMN_TID,
	WAIT_COLUMN_TASK,
	WAIT_COLUMN_START,
	WAIT_COLUMN_DURATION,
	WAIT_COLUMN_STACK,
	WAIT_COLUMN_OBJECT,
	WAIT_COLUMN_COUNT,
};

struct wait_row {
	struct row_head head;
	struct wait wait; // but for its stacks, whose frames are gone
};

// The source's waits must each have a thread.
void waits_produce(struct scan *scan, const struct wait_source *source);
void waits_cell(const struct scan *scan, const struct wait *wait, struct cursor extra, enum wait_column column,
		sqlite3_context *result);
