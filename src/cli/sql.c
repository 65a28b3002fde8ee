// The sql command.
#include <inttypes.h>

#include "base/units.h"
#include "cli/indexing.h"
#include "present/escape.h"
#include "query/aggregates.h"
#include "query/database.h"
#include "query/row_values.h"
#include "query/schema.h"

enum {
	// Text is aligned within so many rows at a time.
	PAGE_ROWS = 10000,
	BAR_WIDTH = 40,
	HELP_WIDTH = 100,
};

struct printer {
	struct reading *reading;
	sqlite3_stmt *statement;
	int width;
	struct column_spec *columns;
	struct table table;
	uint64_t page_rows;
	bucket_vec buckets;
};

static const char *text_at(const struct printer *printer, int column)
{
	return (const char *)sqlite3_column_text(printer->statement, column);
}

static bool is_number(const struct printer *printer, int column)
{
	int type = sqlite3_column_type(printer->statement, column);
	return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

static bool is_histogram(struct printer *printer, int column)
{
	return sqlite3_column_type(printer->statement, column) == SQLITE_TEXT &&
	       histogram_parse(text_at(printer, column), &printer->buckets);
}

static void print_json_cell(struct printer *printer, int column)
{
	struct json *json = &printer->reading->json;
	const char *name = sqlite3_column_name(printer->statement, column);
	if (sqlite3_column_type(printer->statement, column) == SQLITE_INTEGER) {
		json_signed(json, name, sqlite3_column_int64(printer->statement, column));
	} else if (is_number(printer, column)) {
		json_real(json, name, sqlite3_column_double(printer->statement, column));
	} else if (is_histogram(printer, column)) {
		json_open(json, name, '[');
		VEC_EACH(bucket, &printer->buckets) {
			json_open(json, NULL, '{');
			json_signed(json, "from", bucket->from);
			json_signed(json, "to", bucket->to);
			json_number(json, "count", bucket->count);
			json_close(json, '}');
		}
		json_close(json, ']');
	} else {
		json_string(json, name, text_at(printer, column));
	}
}

static void print_json_row(struct printer *printer)
{
	json_open(&printer->reading->json, NULL, '{');
	for (int i = 0; i < printer->width; i++)
		print_json_cell(printer, i);
	json_close(&printer->reading->json, '}');
}

static void print_csv_row(const struct printer *printer, bool heading)
{
	for (int i = 0; i < printer->width; i++) {
		bool plain = !heading && is_number(printer, i);
		const char *text = heading ? sqlite3_column_name(printer->statement, i) : text_at(printer, i);
		if (plain)
			fputs(text, stdout);
		else
			escape_print_csv(stdout, text ? text : "");
		putchar(i + 1 < printer->width ? ',' : '\n');
	}
}

static void end_page(struct printer *printer)
{
	if (printer->page_rows)
		table_end(&printer->table);
	printer->page_rows = 0;
}

static void print_bars(const bucket_vec *buckets, const char *name)
{
	const struct column_spec columns[] = {{NULL, "From", CELL_COUNT},
					      {NULL, "Below", CELL_COUNT},
					      {NULL, "Count", CELL_COUNT},
					      {NULL, name, CELL_TEXT}};
	struct table table;
	uint64_t most = 1;
	VEC_EACH(bucket, buckets)
		most = MAX(most, bucket->count);
	table_begin(&table, OUTPUT_TEXT, NULL, NULL, columns, ARRAY_SIZE(columns));
	VEC_EACH(bucket, buckets) {
		for (int i = 0; i < 2; i++) {
			int64_t edge = i ? bucket->to : bucket->from;
			AUTO_FREE char *text =
				must_format("%s%s", edge < 0 ? "-" : "",
					    label_count(edge < 0 ? -(uint64_t)edge : (uint64_t)edge).text);
			table_text(&table, text);
		}
		table_number(&table, bucket->count);
		AUTO_FREE char *bar = table_bar(bucket->count, most, BAR_WIDTH);
		table_text(&table, bar);
	}
	table_end(&table);
	putchar('\n');
}

// The other cells of a row with histograms are its heading. Returns false if it has none.
static bool print_histograms(struct printer *printer)
{
	bool any = false;
	for (int i = 0; i < printer->width; i++)
		any |= is_histogram(printer, i);
	if (any)
		end_page(printer);
	for (int i = 0; any && i < printer->width; i++) {
		if (is_histogram(printer, i))
			continue;
		AUTO_FREE char *line = must_format("%s: %s", sqlite3_column_name(printer->statement, i),
						   text_at(printer, i) ? text_at(printer, i) : "NULL");
		escape_print(stdout, line);
		putchar('\n');
	}
	for (int i = 0; any && i < printer->width; i++)
		if (is_histogram(printer, i))
			print_bars(&printer->buckets, sqlite3_column_name(printer->statement, i));
	return any;
}

static void print_text_row(struct printer *printer)
{
	if (print_histograms(printer))
		return;
	for (int i = 0; !printer->page_rows && i < printer->width; i++)
		printer->columns[i] = (struct column_spec){NULL, sqlite3_column_name(printer->statement, i),
							   is_number(printer, i) ? CELL_ID : CELL_TEXT};
	if (!printer->page_rows++)
		table_begin(&printer->table, OUTPUT_TEXT, NULL, NULL, printer->columns, (size_t)printer->width);
	for (int i = 0; i < printer->width; i++)
		table_text(&printer->table, text_at(printer, i) ? text_at(printer, i) : "NULL");
	if (printer->page_rows == PAGE_ROWS)
		end_page(printer);
}

// `status` is that of the statement's first step. Returns that of its last.
static int print_rows(struct reading *reading, sqlite3_stmt *statement, int status)
{
	int width = sqlite3_column_count(statement);
	AUTO_FREE struct column_spec *columns = NEW_ARRAY(struct column_spec, (size_t)width);
	struct printer printer = {
		.reading = reading,
		.statement = statement,
		.width = width,
		.columns = columns,
	};
	reading_begin(reading, stdout);
	if (reading->format == OUTPUT_JSON)
		json_open(&reading->json, "rows", '[');
	else if (reading->format == OUTPUT_CSV)
		print_csv_row(&printer, true);
	else if (status == SQLITE_DONE)
		puts("No rows.");
	for (uint64_t count = 0; status == SQLITE_ROW && count < reading->limit && !ferror(stdout); count++) {
		if (reading->format == OUTPUT_JSON)
			print_json_row(&printer);
		else if (reading->format == OUTPUT_CSV)
			print_csv_row(&printer, false);
		else
			print_text_row(&printer);
		status = sqlite3_step(statement);
	}
	end_page(&printer);
	if (reading->format == OUTPUT_JSON)
		json_close(&reading->json, ']');
	VEC_FREE(&printer.buckets);
	return status;
}

static struct error *explain(sqlite3 *connection, size_t start)
{
	int offset = sqlite3_error_offset(connection);
	if (offset < 0)
		return error_create("the query failed: %s; 'weft sql --help' lists the tables",
				    sqlite3_errmsg(connection));
	return error_create("the query is wrong at column %zu: %s; 'weft sql --help' lists the tables",
			    start + (size_t)offset + 1, sqlite3_errmsg(connection));
}

static void auto_finalize(sqlite3_stmt **statement)
{
	sqlite3_finalize(*statement);
}

// Of several statements, the last is the one whose rows are printed.
static struct error *run_query(struct reading *reading, struct database *database, const char *query)
{
	sqlite3 *connection = database->connection;
	database->has_row_value_in = query_may_have_row_value_in(query);
	for (const char *rest = query;;) {
		AUTO(auto_finalize) sqlite3_stmt *statement = NULL;
		size_t start = (size_t)(rest - query);
		if (sqlite3_prepare_v2(connection, rest, -1, &statement, &rest))
			return explain(connection, start);
		if (!statement)
			return error_create("the query is empty; try 'select * from functions'");
		// One that cannot be prepared yet may need what this one creates.
		AUTO(auto_finalize) sqlite3_stmt *following = NULL;
		bool is_last = !sqlite3_prepare_v2(connection, rest, -1, &following, NULL) && !following;
		int status = sqlite3_step(statement);
		while (!is_last && status == SQLITE_ROW)
			status = sqlite3_step(statement);
		if (is_last && (status == SQLITE_ROW || status == SQLITE_DONE))
			status = print_rows(reading, statement, status);
		if (status != SQLITE_ROW && status != SQLITE_DONE)
			return explain(connection, start);
		if (is_last)
			return NULL;
	}
}

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(reading_deinit) struct reading reading;
	int first = reading_parse(&reading, command, argc, argv, NULL, READ_FILTERS | READ_TABLE | READ_SAMPLES);
	if (first == argc)
		command_misuse(command, "sql needs a query, as in 'select * from functions'");
	struct error *error = reading_open(&reading, command, argc - first - 1, argv + first + 1, READ_SAMPLES);
	if (error)
		return conclude(error, EXIT_FAILURE);
	AUTO(index_source_deinit) struct index_source source = {reading.trace, &reading.filter, indexing_show_progress};
	AUTO(database_deinit) struct database database;
	error = database_init(&database, &source);
	if (!error)
		error = run_query(&reading, &database, argv[first]);
	if (!error)
		error = index_source_check(&source);
	if (!error)
		reading_end(&reading, &database.summary);
	return conclude(error, EXIT_FAILURE);
}

static void print_table_help(const struct sql_table *table)
{
	int width = printf("\n%s(", table->name);
	for (const struct sql_column *column = table->columns; column->name; column++) {
		if (!strcmp(column->type, SQL_HIDDEN) && !column->help)
			continue;
		const char *name = sql_column_name(column);
		if (width + (int)strlen(name) > HELP_WIDTH)
			width = printf("\n   ");
		width += printf("%s%s%s", column == table->columns ? "" : " ", name, column[1].name ? "," : ")");
	}
	printf("\n  %s.\n", table->help);
	for (const struct sql_column *column = table->columns; column->name; column++)
		if (column->help)
			printf("  %s: %s\n", sql_column_name(column), column->help);
}

static void print_schema(void)
{
	for (const struct sql_table *const *table = schema_tables(); *table; table++)
		print_table_help(*table);
	puts("\nBesides SQLite's functions:\n"
	     "  percentile(X, P)  the value that P percent of X do not exceed\n"
	     "  histogram(X)      how many X lie between each two powers of two\n"
	     "  bucket(X)         the lower of those, to group by");
}

const struct command sql_command = {
	.name = "sql",
	.summary = "Run an SQL query on the trace",
	.usage = "weft sql [OPTION...] QUERY [TRACE]",
	.example = "weft sql \"select duration_ns, args from calls where function = 'open' order by 1 desc limit 10\"",
	.run = run,
	.print_more_help = print_schema,
};
