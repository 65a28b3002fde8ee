// Presents the tables to SQLite, and passes its constraints down to their scans.
#include "query/database.h"

#include "base/parallel.h"
#include "query/aggregates.h"
#include "query/scan.h"
#include "query/schema.h"
#include <ctype.h>
#include <math.h>
#include <string.h>

// What each of a scan's arguments is for. A plan is these letters, after the columns that it uses.
enum use {
	USE_FUNCTION = 'f',
	USE_FUNCTIONS = 'i',
	USE_LIKE = 'l',
	USE_GLOB = 'g',
	USE_TID = 't',
	USE_FROM = '>',
	USE_TO = '<',
	USE_TIME = '=',
	USE_NOTHING = '-',
};

enum {
	// A table that a join asks for one value after another is copied to disk and indexed, at this request.
	COPYING_LOOKUP = 2,
	PLAN_COLUMNS_SIZE = 16,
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

static bool is_column(const struct sql_table *table, int column, const char *name)
{
	return name && column >= 0 && !strcmp(table->columns[column].name, name);
}

static bool holds_integers(const struct sql_table *table, int column)
{
	return !strcmp(table->columns[column].type, "INTEGER");
}

static enum use use_of_function(sqlite3_index_info *info, int index)
{
	switch (info->aConstraint[index].op) {
	case SQLITE_INDEX_CONSTRAINT_EQ:
		return sqlite3_vtab_in(info, index, 1) ? USE_FUNCTIONS : USE_FUNCTION;
	case SQLITE_INDEX_CONSTRAINT_LIKE:
		return USE_LIKE;
	case SQLITE_INDEX_CONSTRAINT_GLOB:
		return USE_GLOB;
	default:
		return USE_NOTHING;
	}
}

static enum use use_of_time(int op)
{
	switch (op) {
	case SQLITE_INDEX_CONSTRAINT_GT:
	case SQLITE_INDEX_CONSTRAINT_GE:
		return USE_FROM;
	case SQLITE_INDEX_CONSTRAINT_LT:
	case SQLITE_INDEX_CONSTRAINT_LE:
		return USE_TO;
	case SQLITE_INDEX_CONSTRAINT_EQ:
		return USE_TIME;
	default:
		return USE_NOTHING;
	}
}

static enum use use_of(const struct sql_table *table, sqlite3_index_info *info, int index)
{
	int column = info->aConstraint[index].iColumn;
	int op = info->aConstraint[index].op;
	if (is_column(table, column, table->function_column))
		return use_of_function(info, index);
	bool is_list = sqlite3_vtab_in(info, index, -1);
	if (is_list)
		return USE_NOTHING;
	if (is_column(table, column, table->tid_column) && op == SQLITE_INDEX_CONSTRAINT_EQ)
		return USE_TID;
	return is_column(table, column, table->time_column) ? use_of_time(op) : USE_NOTHING;
}

// SQLite tests every constraint again, so a scan may return too much. The plan's number says which argument a lookup is
// by, and in which column.
static int plan(sqlite3_vtab *base, sqlite3_index_info *info)
{
	const struct sql_table *table = ((struct virtual_table *)base)->table;
	const struct database *database = ((struct virtual_table *)base)->database;
	sqlite3_str *uses = sqlite3_str_new(NULL);
	int count = 0;
	sqlite3_str_appendf(uses, "%0*llx", PLAN_COLUMNS_SIZE, info->colUsed);
	info->estimatedRows = table->is_large ? 10000000 : 1000;
	info->estimatedCost = (double)info->estimatedRows;
	for (int i = 0; i < info->nConstraint; i++) {
		sqlite3_value *constant;
		if (!info->aConstraint[i].usable || info->aConstraint[i].iColumn < 0 ||
		    strcmp(sqlite3_vtab_collation(info, i), "BINARY") != 0)
			continue;
		bool is_single_value =
			info->aConstraint[i].op == SQLITE_INDEX_CONSTRAINT_EQ && !sqlite3_vtab_in(info, i, -1);
		bool varies = is_single_value && sqlite3_vtab_rhs_value(info, i, &constant) != SQLITE_OK;
		if (varies && database->has_row_value_in && !holds_integers(table, info->aConstraint[i].iColumn))
			continue;
		bool looks_up = varies && !info->idxNum;
		enum use use = use_of(table, info, i);
		if (use == USE_NOTHING && !looks_up)
			continue;
		info->aConstraintUsage[i].argvIndex = ++count;
		sqlite3_str_appendchar(uses, 1, (char)use);
		if (looks_up)
			info->idxNum = count << 8 | info->aConstraint[i].iColumn;
	}
	// A constrained scan reads nearly as much, so one for each side of an OR would not pay.
	if (info->idxNum) {
		info->estimatedCost *= 1e-6;
		info->estimatedRows = 1;
	} else if (count) {
		info->estimatedCost *= 0.8;
		info->estimatedRows /= 100;
	}
	info->idxStr = sqlite3_str_finish(uses);
	info->needToFreeIdxStr = true;
	return SQLITE_OK;
}

// SQLite does not say which affinity a comparison has, nor its collation if that comes from a subquery. So texts are
// matched in this form, which is the same for any two that some collation takes as equal. The caller frees it.
static char *loosen_text(const char *text)
{
	size_t length = strlen(text);
	while (length && text[length - 1] == ' ')
		length--;
	char *loose = must_strndup(text, length);
	for (char *at = loose; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return loose;
}

static uint64_t hash_loosely(const char *text)
{
	AUTO_FREE char *loose = loosen_text(text);
	return hash_string(loose);
}

// The SQL function loosen(X), which does the same for any value. Text that spells a number becomes that number.
static void loosen_value(sqlite3_context *result, int count, sqlite3_value **arguments)
{
	(void)count;
	sqlite3_value *value = sqlite3_value_dup(arguments[0]);
	if (!value)
		return sqlite3_result_error_nomem(result);
	const char *text = NULL;
	if (sqlite3_value_numeric_type(value) == SQLITE_TEXT)
		text = (const char *)sqlite3_value_text(value);
	if (text)
		cell_new_text(result, loosen_text(text));
	else
		sqlite3_result_value(result, value);
	sqlite3_value_free(value);
}

// Such a name may equal a number that is spelt otherwise, as 1e3 does 1000.
static bool may_be_number(const char *name)
{
	return strspn(name, "0123456789+-. \t\n\v\f\r") > 0;
}

static void add_name(struct map *names, sqlite3_value *value)
{
	const char *text = (const char *)sqlite3_value_text(value);
	if (text)
		map_put(names, hash_loosely(text), 0);
}

static void keep_named_functions(struct scan *scan, enum use use, sqlite3_value *value)
{
	struct trace *trace = scan->trace;
	AUTO(map_deinit) struct map names = {0};
	if (use == USE_FUNCTIONS) {
		sqlite3_value *member;
		int status = sqlite3_vtab_in_first(value, &member);
		for (; status == SQLITE_OK; status = sqlite3_vtab_in_next(value, &member))
			add_name(&names, member);
	} else {
		add_name(&names, value);
	}
	for (uint32_t i = 0; i < trace->functions.count; i++) {
		const char *name = trace_function_name(trace, i);
		bool is_named = map_get(&names, hash_loosely(name)) != NO_INDEX;
		scan->functions[i] &= is_named || may_be_number(name);
	}
}

static void keep_matching_functions(struct scan *scan, enum use use, sqlite3_value *value)
{
	struct trace *trace = scan->trace;
	const char *pattern = (const char *)sqlite3_value_text(value);
	for (uint32_t i = 0; i < trace->functions.count; i++) {
		const char *name = trace_function_name(trace, i);
		if (!pattern)
			scan->functions[i] = false;
		else if (use == USE_LIKE)
			scan->functions[i] &= !sqlite3_strlike(pattern, name, 0);
		else
			scan->functions[i] &= !sqlite3_strglob(pattern, name);
	}
}

static void keep_functions(struct scan *scan, enum use use, sqlite3_value *value)
{
	size_t count = scan->trace->functions.count;
	if (!scan->functions)
		scan->functions = memset(NEW_ARRAY(bool, count), true, count);
	if (use == USE_LIKE || use == USE_GLOB)
		keep_matching_functions(scan, use, value);
	else
		keep_named_functions(scan, use, value);
}

static void constrain(struct scan *scan, enum use use, sqlite3_value *value)
{
	if (use == USE_FUNCTION || use == USE_FUNCTIONS || use == USE_LIKE || use == USE_GLOB) {
		keep_functions(scan, use, value);
		return;
	}
	// Past this, a double is not exact.
	const double largest = 0x1p52;
	int type = sqlite3_value_type(value);
	double number = type == SQLITE_INTEGER || type == SQLITE_FLOAT ? sqlite3_value_double(value) : NAN;
	if (!(number >= 0 && number < largest))
		return;
	if (use == USE_TID)
		scan->tid = (int64_t)number;
	if (use == USE_FROM || use == USE_TIME)
		scan->from_ns = MAX(scan->from_ns, (uint64_t)number);
	if (use == USE_TO || use == USE_TIME)
		scan->to_ns = MIN(scan->to_ns, (uint64_t)number + 1);
}

static struct error *open_copies(struct database *database)
{
	database->copies = NEW(struct database);
	TRY(database_init(database->copies, database->trace, database->filter));
	sqlite3_create_function(database->copies->connection, "loosen", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
				loosen_value, NULL, NULL);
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

static int begin_rows(sqlite3_vtab_cursor *base, int number, const char *uses, int count, sqlite3_value **arguments)
{
	struct virtual_cursor *cursor = (struct virtual_cursor *)base;
	struct virtual_table *owner = (struct virtual_table *)base->pVtab;
	const struct database *database = owner->database;
	int column = number & UINT8_MAX;
	end_scan(cursor);
	if (!number || column != cursor->lookup_column) {
		sqlite3_finalize(cursor->lookup);
		cursor->lookup = NULL;
	}
	struct error *error = owner->table->needs_times ? trace_require_times(database->trace) : NULL;
	if (!error && number && !cursor->lookup && ++owner->lookups >= COPYING_LOOKUP) {
		cursor->lookup_column = column;
		error = prepare_lookup(owner, column, &cursor->lookup);
	}
	if (cursor->lookup) {
		sqlite3_reset(cursor->lookup);
		sqlite3_bind_value(cursor->lookup, 1, arguments[(number >> 8) - 1]);
	} else if (!error) {
		AUTO_FREE char *columns = must_strndup(uses, PLAN_COLUMNS_SIZE);
		cursor->scan = (struct scan){
			.trace = database->trace,
			.filter = database->filter,
			.table = owner->table,
			.columns = strtoull(columns, NULL, 16),
			.uses_row_ids = owner->database->uses_row_ids,
			.tid = -1,
			.to_ns = UINT64_MAX,
		};
		cursor->batch.rows.count = 0;
		for (int i = 0; i < count; i++)
			constrain(&cursor->scan, (enum use)uses[PLAN_COLUMNS_SIZE + i], arguments[i]);
		error = scan_start(&cursor->scan);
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

struct error *database_init(struct database *database, struct trace *trace, struct filter *filter)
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
	*database = (struct database){.trace = trace, .filter = filter, .summary = calls_summary_of_end(trace)};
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
