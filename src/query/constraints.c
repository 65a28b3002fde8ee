#include "query/constraints.h"

#include <ctype.h>
#include <math.h>

static bool is_column(const struct sql_table *table, int column, const char *name)
{
	return name && column >= 0 && !strcmp(table->columns[column].name, name);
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

// Of a column whose bounds have these uses.
static enum use use_of_bound(int op, enum use equal, enum use least, enum use most)
{
	switch (op) {
	case SQLITE_INDEX_CONSTRAINT_GT:
	case SQLITE_INDEX_CONSTRAINT_GE:
		return least;
	case SQLITE_INDEX_CONSTRAINT_LT:
	case SQLITE_INDEX_CONSTRAINT_LE:
		return most;
	case SQLITE_INDEX_CONSTRAINT_EQ:
		return equal;
	default:
		return USE_NOTHING;
	}
}

enum use constraint_use(const struct sql_table *table, sqlite3_index_info *info, int index)
{
	int column = info->aConstraint[index].iColumn;
	int op = info->aConstraint[index].op;
	if (is_column(table, column, table->function_column))
		return use_of_function(info, index);
	if (is_column(table, column, table->id_column))
		return use_of_bound(op, USE_ID, USE_LEAST_ID, USE_MOST_ID);
	if (is_column(table, column, table->parent_column))
		return use_of_bound(op, USE_PARENT, USE_NOTHING, USE_NOTHING);
	bool is_list = sqlite3_vtab_in(info, index, -1);
	if (is_list)
		return USE_NOTHING;
	if (is_column(table, column, table->tid_column))
		return use_of_bound(op, USE_TID, USE_NOTHING, USE_NOTHING);
	if (is_column(table, column, table->duration_column))
		return use_of_bound(op, USE_LEAST_DURATION, USE_LEAST_DURATION, USE_NOTHING);
	if (is_column(table, column, table->elapsed_column))
		return use_of_bound(op, USE_LEAST_ELAPSED, USE_LEAST_ELAPSED, USE_NOTHING);
	return is_column(table, column, table->time_column) ? use_of_bound(op, USE_TIME, USE_FROM, USE_TO)
							    : USE_NOTHING;
}

static bool is_limit_or_offset(int op)
{
	return op == SQLITE_INDEX_CONSTRAINT_LIMIT || op == SQLITE_INDEX_CONSTRAINT_OFFSET;
}

bool constraints_have_limit(const sqlite3_index_info *info)
{
	for (int i = 0; i < info->nConstraint; i++)
		if (is_limit_or_offset(info->aConstraint[i].op))
			return true;
	return false;
}

// Any other constraint might turn down most of the slowest calls.
static bool suits_ranking(const struct sql_table *table, sqlite3_index_info *info, int index)
{
	enum {
		LARGEST_LIMIT = 100000
	};
	if (!is_limit_or_offset(info->aConstraint[index].op))
		return is_column(table, info->aConstraint[index].iColumn, table->function_column) &&
		       info->aConstraintUsage[index].argvIndex;
	sqlite3_value *value;
	return sqlite3_vtab_rhs_value(info, index, &value) == SQLITE_OK &&
	       (uint64_t)sqlite3_value_int64(value) <= LARGEST_LIMIT;
}

enum scan_order constraints_order(const struct sql_table *table, sqlite3_index_info *info)
{
	if (info->nOrderBy != 1 || !info->aOrderBy[0].desc || !constraints_have_limit(info))
		return ORDER_ANY;
	for (int i = 0; i < info->nConstraint; i++)
		if (!suits_ranking(table, info, i))
			return ORDER_ANY;
	if (is_column(table, info->aOrderBy[0].iColumn, table->duration_column))
		return ORDER_LONGEST_DURATION;
	return is_column(table, info->aOrderBy[0].iColumn, table->elapsed_column) ? ORDER_LONGEST_ELAPSED : ORDER_ANY;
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

// Text that spells a number becomes that number.
void constraint_loosen(sqlite3_context *result, int count, sqlite3_value **arguments)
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
		scan->test.functions = scan->functions = memset(NEW_ARRAY(bool, count), true, count);
	if (use == USE_LIKE || use == USE_GLOB)
		keep_matching_functions(scan, use, value);
	else
		keep_named_functions(scan, use, value);
}

// `number` is at most the value, and one more is above it.
static void apply_number(struct call_test *test, enum use use, int64_t number)
{
	if (use == USE_TID)
		test->tid = number;
	if (use == USE_FROM || use == USE_TIME)
		test->from_ns = MAX(test->from_ns, (uint64_t)number);
	if (use == USE_TO || use == USE_TIME)
		test->to_ns = MIN(test->to_ns, (uint64_t)number + 1);
	if (use == USE_LEAST_ID || use == USE_ID)
		test->least_id = MAX(test->least_id, number);
	if (use == USE_MOST_ID || use == USE_ID)
		test->most_id = MIN(test->most_id, number);
	if (use == USE_PARENT)
		test->parent_id = number;
	if (use == USE_LEAST_DURATION)
		test->least_duration_ns = MAX(test->least_duration_ns, (uint64_t)number);
	if (use == USE_LEAST_ELAPSED)
		test->least_elapsed_ns = MAX(test->least_elapsed_ns, (uint64_t)number);
}

void constraint_apply(struct scan *scan, enum use use, sqlite3_value *value)
{
	if (use == USE_FUNCTION || use == USE_FUNCTIONS || use == USE_LIKE || use == USE_GLOB)
		return keep_functions(scan, use, value);
	// Past this, a double is not exact.
	const double largest = 0x1p52;
	int type = sqlite3_value_type(value);
	double number = type == SQLITE_INTEGER || type == SQLITE_FLOAT ? sqlite3_value_double(value) : NAN;
	// A call that began before a snapshot has a negative id.
	bool is_of_id = use == USE_ID || use == USE_LEAST_ID || use == USE_MOST_ID || use == USE_PARENT;
	if (number >= (is_of_id ? -largest : 0) && number < largest)
		apply_number(&scan->test, use, (int64_t)floor(number));
	// Nothing equals it. A walk up a stack ends with such a parent.
	if (type == SQLITE_NULL && (use == USE_ID || use == USE_PARENT))
		apply_number(&scan->test, USE_ID, 0);
}
