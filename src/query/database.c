// Presents the tables to SQLite, and passes its constraints down to their scans.
#include "query/database.h"

#include "base/parallel.h"
#include "query/aggregates.h"
#include "query/constraints.h"
#include "query/schema.h"

enum {
	// A table that a join asks for one value after another is copied to disk and indexed, at this request.
	COPYING_LOOKUP = 2,
	// With the trace's index a lookup by id reads one stretch, and copying one takes about so many times as long.
	LOOKUPS_PER_STRETCH = 32,
	// A plan is the columns that it uses in hexadecimal, its order and whether it has a limit, and then each use.
	PLAN_COLUMNS_SIZE = 16,
	PLAN_ORDER = PLAN_COLUMNS_SIZE,
	PLAN_LIMIT,
	PLAN_USES,
};

struct virtual_table {
	sqlite3_vtab base;
	struct database *database;
	const struct sql_table *table;
	unsigned lookups;
};

struct virtual_cursor {
	sqlite3_vtab_cursor base;
	struct scan scan;
	struct row_batch batch;
	size_t at;
	sqlite3_stmt *lookup; // which serves in place of the scan, or NULL
	int lookup_column;
	bool ended;
};

static int fail(struct virtual_table *table, struct error *error)
{
	sqlite3_free(table->base.zErrMsg);
	table->base.zErrMsg = sqlite3_mprintf("%s", error->message);
	error_destroy(error);
	return SQLITE_ERROR;
}

static int connect(sqlite3 *connection, void *database, int count, const char *const *arguments, sqlite3_vtab **out,
		   char **message)
{
	(void)count, (void)message;
	const struct sql_table *const *table = schema_tables();
	while (table[1] && strcasecmp((*table)->name, arguments[0]) != 0)
		table++;
	sqlite3_str *schema = sqlite3_str_new(connection);
	for (const struct sql_column *column = (*table)->columns; column->name; column++)
		sqlite3_str_appendf(schema, "%s\"%s\" %s", column == (*table)->columns ? "CREATE TABLE x(" : ", ",
				    sql_column_name(column), column->type);
	sqlite3_str_appendall(schema, ")");
	int status = sqlite3_declare_vtab(connection, sqlite3_str_value(schema));
	sqlite3_free(sqlite3_str_finish(schema));
	if (status != SQLITE_OK)
		return status;
	struct virtual_table *connected = NEW(struct virtual_table);
	*connected = (struct virtual_table){.database = database, .table = *table};
	*out = &connected->base;
	return SQLITE_OK;
}

static int disconnect(sqlite3_vtab *table)
{
	free(table);
	return SQLITE_OK;
}

static bool holds_integers(const struct sql_table *table, int column)
{
	return !strcmp(table->columns[column].type, "INTEGER");
}

// Returns whether the constraint is to be an argument. `looks_up` says that its value changes from one scan to the
// next.
static bool takes_constraint(const struct virtual_table *owner, sqlite3_index_info *info, int index, enum use *use,
			     bool *looks_up)
{
	const struct sqlite3_index_constraint *constraint = &info->aConstraint[index];
	bool is_limit =
		constraint->op == SQLITE_INDEX_CONSTRAINT_LIMIT || constraint->op == SQLITE_INDEX_CONSTRAINT_OFFSET;
	if (!constraint->usable || constraint->iColumn < 0 || is_limit ||
	    strcmp(sqlite3_vtab_collation(info, index), "BINARY") != 0)
		return false;
	sqlite3_value *constant;
	bool is_list = sqlite3_vtab_in(info, index, -1);
	bool is_single_value = constraint->op == SQLITE_INDEX_CONSTRAINT_EQ && !is_list;
	bool varies = is_single_value && sqlite3_vtab_rhs_value(info, index, &constant) != SQLITE_OK;
	if (varies && owner->database->has_row_value_in && !holds_integers(owner->table, constraint->iColumn))
		return false;
	*use = constraint_use(owner->table, info, index);
	// Each of a list's ids gets a scan of its own.
	if (is_list && (*use == USE_ID || *use == USE_PARENT)) {
		*looks_up = true;
		return !info->idxNum && index_source_can_give(owner->database->source);
	}
	*looks_up = varies && !info->idxNum;
	return *use != USE_NOTHING || *looks_up;
}

// The plan's number says which argument a lookup is by, and in which column.
static int plan(sqlite3_vtab *base, sqlite3_index_info *info)
{
	const struct virtual_table *owner = (struct virtual_table *)base;
	AUTO_VEC byte_vec uses = {0};
	for (int i = 0; i < info->nConstraint; i++) {
		enum use use;
		bool looks_up;
		if (!takes_constraint(owner, info, i, &use, &looks_up))
			continue;
		VEC_PUSH(&uses, (uint8_t)use);
		info->aConstraintUsage[i].argvIndex = (int)uses.count;
		if (looks_up)
			info->idxNum = (int)uses.count << 8 | info->aConstraint[i].iColumn;
	}
	enum scan_order order = info->idxNum ? ORDER_ANY : constraints_order(owner->table, info);
	info->orderByConsumed = order != ORDER_ANY && index_source_can_give(owner->database->source);

	info->estimatedRows = owner->table->is_large ? 10000000 : 1000;
	info->estimatedCost = (double)info->estimatedRows;
	// A constrained scan may read nearly as much, so one for each side of an OR would not pay.
	if (info->idxNum) {
		info->estimatedCost *= 1e-6;
		info->estimatedRows = 1;
	} else if (uses.count) {
		info->estimatedCost *= 0.8;
		info->estimatedRows /= 100;
	}
	VEC_PUSH(&uses, 0);
	info->idxStr =
		sqlite3_mprintf("%0*llx%d%d%s", PLAN_COLUMNS_SIZE, info->colUsed,
				info->orderByConsumed ? order : ORDER_ANY, constraints_have_limit(info), uses.items);
	info->needToFreeIdxStr = true;
	return SQLITE_OK;
}

static struct error *open_copies(struct database *database)
{
	database->copies = NEW(struct database);
	TRY(database_init(database->copies, database->source));
	sqlite3_create_function(database->copies->connection, "loosen", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
				constraint_loosen, NULL, NULL);
	return NULL;
}

// The lookup finds every row that can equal its argument, under any affinity and collation.
static struct error *prepare_lookup(struct virtual_table *owner, int column, sqlite3_stmt **lookup)
{
	struct database *database = owner->database;
	if (!database->copies)
		TRY(open_copies(database));
	const char *table = owner->table->name;
	const char *name = sql_column_name(&owner->table->columns[column]);
	sqlite3 *connection = database->copies->connection;
	sqlite3_str *columns = sqlite3_str_new(NULL);
	for (const struct sql_column *each = owner->table->columns; each->name; each++)
		sqlite3_str_appendf(columns, ", \"%s\"", sql_column_name(each));
	// Integers are always compared as numbers. Beside text, a real may be rounded to text itself.
	bool has_integers = holds_integers(owner->table, column);
	AUTO_FREE char *key = must_format(has_integers ? "\"%s\"" : "loosen(\"%s\")", name);
	const char *test = has_integers ? "= ?1" : "IN (loosen(?1), loosen(CAST(?1 AS TEXT)))";
	AUTO_FREE char *copying =
		must_format("CREATE TABLE IF NOT EXISTS copied_%s AS SELECT rowid AS number%s FROM %s; "
			    "CREATE INDEX IF NOT EXISTS %s_by_%s ON copied_%s(%s)",
			    table, sqlite3_str_value(columns), table, table, name, table, key);
	AUTO_FREE char *query = must_format("SELECT * FROM copied_%s WHERE %s %s", table, key, test);
	sqlite3_free(sqlite3_str_finish(columns));
	if (sqlite3_exec(connection, copying, NULL, NULL, NULL) ||
	    sqlite3_prepare_v2(connection, query, -1, lookup, NULL))
		return error_create("cannot copy %s for a join: %s; SQLITE_TMPDIR names where copies go", table,
				    sqlite3_errmsg(connection));
	return NULL;
}

static void end_scan(struct virtual_cursor *cursor)
{
	struct walk_summary *summary = &((struct virtual_table *)cursor->base.pVtab)->database->summary;
	uint64_t unplaced = summary->unplaced_calls;
	bool has_calls = cursor->scan.table && cursor->scan.table->has_calls;
	scan_stop(&cursor->scan);
	if (cursor->scan.walked)
		*summary = cursor->scan.summary;
	summary->unplaced_calls = has_calls ? MAX(summary->unplaced_calls, unplaced) : unplaced;
	cursor->scan.walked = false;
}

static int next(sqlite3_vtab_cursor *base)
{
	struct virtual_cursor *cursor = (struct virtual_cursor *)base;
	if (cursor->lookup) {
		int status = sqlite3_step(cursor->lookup);
		cursor->ended = status != SQLITE_ROW;
		return status == SQLITE_ROW || status == SQLITE_DONE ? SQLITE_OK : status;
	}
	cursor->at += cursor->scan.table->row_size;
	if (cursor->at >= cursor->batch.rows.count) {
		cursor->at = 0;
		cursor->ended = !scan_take(&cursor->scan, &cursor->batch);
	}
	return SQLITE_OK;
}

static struct error *begin_scan(struct virtual_cursor *cursor, const char *plan_text, int count,
				sqlite3_value **arguments)
{
	const struct virtual_table *owner = (struct virtual_table *)cursor->base.pVtab;
	const struct database *database = owner->database;
	AUTO_FREE char *columns = must_strndup(plan_text, PLAN_COLUMNS_SIZE);
	struct scan *scan = &cursor->scan;
	*scan = (struct scan){
		.trace = database->source->trace,
		.filter = database->source->filter,
		.table = owner->table,
		.columns = strtoull(columns, NULL, 16),
		.uses_row_ids = database->uses_row_ids,
		.test = ANY_CALL,
		.is_limited = plan_text[PLAN_LIMIT] - '0',
		.order = (enum scan_order)(plan_text[PLAN_ORDER] - '0'),
	};
	cursor->batch.rows.count = 0;
	for (int i = 0; i < count; i++)
		constraint_apply(scan, (enum use)plan_text[PLAN_USES + i], arguments[i]);
	if (scan->table->need_of_index)
		TRY(index_source_give(database->source, scan->table->need_of_index(scan), &scan->index));
	return scan_start(scan);
}

static size_t lookups_before_copying(const struct virtual_table *owner, enum use use)
{
	struct index_source *source = owner->database->source;
	bool is_indexed = (use == USE_ID || use == USE_PARENT) && index_source_can_give(source);
	return COPYING_LOOKUP + (is_indexed ? LOOKUPS_PER_STRETCH * source->trace->checkpoints.count : 0);
}

static int begin_rows(sqlite3_vtab_cursor *base, int number, const char *plan_text, int count,
		      sqlite3_value **arguments)
{
	struct virtual_cursor *cursor = (struct virtual_cursor *)base;
	struct virtual_table *owner = (struct virtual_table *)base->pVtab;
	int column = number & UINT8_MAX;
	int argument = (number >> 8) - 1;
	end_scan(cursor);
	if (!number || column != cursor->lookup_column) {
		sqlite3_finalize(cursor->lookup);
		cursor->lookup = NULL;
	}
	struct error *error = owner->table->needs_times ? trace_require_times(owner->database->source->trace) : NULL;
	if (!error && number && !cursor->lookup &&
	    ++owner->lookups >= lookups_before_copying(owner, (enum use)plan_text[PLAN_USES + argument])) {
		cursor->lookup_column = column;
		error = prepare_lookup(owner, column, &cursor->lookup);
	}
	if (cursor->lookup) {
		sqlite3_reset(cursor->lookup);
		sqlite3_bind_value(cursor->lookup, 1, arguments[argument]);
	} else if (!error) {
		error = begin_scan(cursor, plan_text, count, arguments);
	}
	return error ? fail(owner, error) : next(base);
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor)
{
	(void)table;
	*cursor = &NEW(struct virtual_cursor)->base;
	return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *base)
{
	struct virtual_cursor *cursor = (struct virtual_cursor *)base;
	end_scan(cursor);
	sqlite3_finalize(cursor->lookup);
	row_batch_deinit(&cursor->batch);
	free(cursor);
	return SQLITE_OK;
}

static int has_ended(sqlite3_vtab_cursor *base)
{
	return ((struct virtual_cursor *)base)->ended;
}

static const struct row_head *row_of(const struct virtual_cursor *cursor)
{
	return (const struct row_head *)(cursor->batch.rows.items + cursor->at);
}

static int cell(sqlite3_vtab_cursor *base, sqlite3_context *result, int column)
{
	const struct virtual_cursor *cursor = (struct virtual_cursor *)base;
	if (cursor->lookup) {
		sqlite3_result_value(result, sqlite3_column_value(cursor->lookup, column + 1));
		return SQLITE_OK;
	}
	const struct row_head *row = row_of(cursor);
	cursor->scan.table->cell(&cursor->scan, row, row_batch_extra(&cursor->batch, row), column, result);
	return SQLITE_OK;
}

static int row_id(sqlite3_vtab_cursor *base, sqlite3_int64 *id)
{
	const struct virtual_cursor *cursor = (struct virtual_cursor *)base;
	*id = cursor->lookup ? sqlite3_column_int64(cursor->lookup, 0) : row_of(cursor)->id;
	return SQLITE_OK;
}

// SQLite tells a table which of its columns a query uses, but tells only an authorizer of the rowid.
static int watch_for_row_ids(void *database, int action, const char *table, const char *column, const char *schema,
			     const char *trigger)
{
	(void)table, (void)schema, (void)trigger;
	if (action == SQLITE_READ && column && !strcmp(column, "ROWID"))
		((struct database *)database)->uses_row_ids = true;
	return SQLITE_OK;
}

struct error *database_init(struct database *database, struct index_source *source)
{
	static const sqlite3_module module = {.xConnect = connect,
					      .xBestIndex = plan,
					      .xDisconnect = disconnect,
					      .xOpen = open_cursor,
					      .xClose = close_cursor,
					      .xFilter = begin_rows,
					      .xNext = next,
					      .xEof = has_ended,
					      .xColumn = cell,
					      .xRowid = row_id};
	struct trace *trace = source->trace;
	*database = (struct database){.source = source, .summary = calls_summary_of_end(trace)};
	// Scans use the names from several threads, which must not find them missing.
	for (uint32_t i = 0; i < trace->functions.count; i++)
		trace_function_name(trace, i);
	// An empty name means a file that goes when it is closed.
	if (sqlite3_open_v2("", &database->connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL))
		return error_create("cannot start SQLite: %s", sqlite3_errmsg(database->connection));
	// Otherwise a mistyped name in double quotes would be taken for a string.
	sqlite3_db_config(database->connection, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
	sqlite3_limit(database->connection, SQLITE_LIMIT_WORKER_THREADS, (int)usable_cores() - 1);
	for (const struct sql_table *const *table = schema_tables(); *table; table++)
		sqlite3_create_module(database->connection, (*table)->name, &module, database);
	sqlite3_set_authorizer(database->connection, watch_for_row_ids, database);
	aggregates_register(database->connection);
	return NULL;
}

void database_deinit(struct database *database)
{
	sqlite3_close(database->connection);
	if (database->copies)
		database_deinit(database->copies);
	free(database->copies);
}
