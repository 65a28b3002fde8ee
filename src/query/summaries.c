// The tables of functions, threads and goroutines.
#include <inttypes.h>

#include "analysis/profile.h"
#include "present/identity.h"
#include "query/tables.h"

enum function_column {
	FUNCTION_NAME,
	FUNCTION_MODULE,
	FUNCTION_FIGURES,
	FUNCTION_DEMOTED = FUNCTION_FIGURES + 7,
	FUNCTION_ADDRESS,
	FUNCTION_FILE,
	FUNCTION_LINE,
};

static const struct sql_column FUNCTION_COLUMNS[] = {{"name", "TEXT"},       {"module", "TEXT"},
						     {"calls", "INTEGER"},   {"total_ns", "INTEGER"},
						     {"self_ns", "INTEGER"}, {"min_ns", "INTEGER"},
						     {"p50_ns", "INTEGER"},  {"p99_ns", "INTEGER"},
						     {"max_ns", "INTEGER"},  {"demoted", "TEXT"},
						     {"address", "TEXT"},    {"file", "TEXT"},
						     {"line", "INTEGER"},    {0}};

struct function_row {
	struct row_head head;
	uint64_t figures[FUNCTION_DEMOTED - FUNCTION_FIGURES];
	uint32_t function;
};

static void produce_functions(struct scan *scan)
{
	struct trace *trace = scan->reading->trace;
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, trace, &scan->reading->filter, false);
	scan_note_walk(scan, profile.summary);
	bool timed = !(trace->start.features & RECORDED_COUNTS);
	VEC_EACH(totals, &profile.rows) {
		static const unsigned percents[] = {0, 50, 99, 100};
		bool whole = trace->functions.items[totals->function].demoted != DEMOTED_TO_UNPATCHED;
		struct function_row row = {
			.figures = {whole ? totals_calls(totals) + totals->counted : UINT64_MAX,
				    timed ? totals->total_ns : UINT64_MAX, timed ? totals->self_ns : UINT64_MAX},
			.function = totals->function,
		};
		for (size_t i = 0; i < ARRAY_SIZE(percents); i++)
			row.figures[3 + i] =
				totals_calls(totals) ? totals_percentile_ns(totals, percents[i]) : UINT64_MAX;
		if (!scan_add(scan, &row, (struct cursor){0}, NO_INDEX, 0))
			return;
	}
}

static void function_cell(const struct scan *scan, const void *bytes, struct cursor extra, int column,
			  sqlite3_context *result)
{
	(void)extra;
	const struct function_row *row = bytes;
	const struct trace_function *function = &scan->reading->trace->functions.items[row->function];
	switch (column) {
	case FUNCTION_NAME:
		return cell_text(result, function->name);
	case FUNCTION_MODULE:
		return cell_text(result, scan->reading->trace->modules.items[function->module].name);
	case FUNCTION_DEMOTED:
		return cell_text(result, demotion_name(function->demoted));
	case FUNCTION_ADDRESS:
		return cell_new_text(result, must_format("0x%" PRIx64, function->address));
	case FUNCTION_FILE:
		return cell_text(result, function->file);
	case FUNCTION_LINE:
		return cell_number(result, function->file ? function->line : UINT64_MAX);
	default:
		cell_number(result, row->figures[column - FUNCTION_FIGURES]);
	}
}

const struct sql_table functions_table = {
	.name = "functions",
	.help = "The rows of 'weft report'",
	.columns = FUNCTION_COLUMNS,
	.row_size = sizeof(struct function_row),
	.produce = produce_functions,
	.cell = function_cell,
};

enum thread_column {
	THREAD_PID,
	THREAD_TID,
	THREAD_NAME,
	THREAD_COMMAND,
};

static const struct sql_column THREAD_COLUMNS[] = {
	{"pid", "INTEGER"}, {"tid", "INTEGER"}, {"name", "TEXT"}, {"command", "TEXT"}, {0}};

struct thread_row {
	struct row_head head;
	uint32_t thread;
};

// A thread that has run exec is in the trace twice, and a join on it would double its calls.
static void produce_threads(struct scan *scan)
{
	const struct trace *trace = scan->reading->trace;
	AUTO(map_deinit) struct map last = {0};
	for (uint32_t i = 0; i < trace->threads.count; i++)
		map_put(&last, (uint64_t)trace_pid_of(trace, i) << 32 | trace->threads.items[i].tid, i);
	for (uint32_t i = 0; i < trace->threads.count; i++)
		if (map_get(&last, (uint64_t)trace_pid_of(trace, i) << 32 | trace->threads.items[i].tid) == i &&
		    !scan_add(scan, &(struct thread_row){.thread = i}, (struct cursor){0}, NO_INDEX, 0))
			return;
}

static void thread_cell(const struct scan *scan, const void *row, struct cursor extra, int column,
			sqlite3_context *result)
{
	(void)extra;
	const struct trace_thread *thread =
		&scan->reading->trace->threads.items[((const struct thread_row *)row)->thread];
	const struct trace_process *process = &scan->reading->trace->processes.items[thread->process];
	if (column < THREAD_NAME)
		cell_number(result, column == THREAD_PID ? process->pid : thread->tid);
	else
		cell_text(result, column == THREAD_COMMAND ? process->command : *thread->name ? thread->name : NULL);
}

const struct sql_table threads_table = {
	.name = "threads",
	.help = "One row for each thread, as it was last",
	.columns = THREAD_COLUMNS,
	.row_size = sizeof(struct thread_row),
	.produce = produce_threads,
	.cell = thread_cell,
};

enum goroutine_column {
	GOROUTINE_FUNCTION = 7,
	GOROUTINE_CREATOR,
	GOROUTINE_LABELS,
};

static const struct sql_column GOROUTINE_COLUMNS[] = {{"id", "INTEGER"},
						      {"pid", "INTEGER"},
						      {"start_ns", "INTEGER"},
						      {"end_ns", "INTEGER"},
						      {"running_ns", "INTEGER"},
						      {"runnable_ns", "INTEGER"},
						      {"blocked_ns", "INTEGER"},
						      {"function", "TEXT"},
						      {"created_by", "TEXT"},
						      {"labels", "TEXT", "as in 'role=server zone=a'"},
						      {0}};

struct goroutine_row {
	struct row_head head;
	uint64_t figures[GOROUTINE_FUNCTION];
	uint32_t function, creator;
};

static void produce_goroutines(struct scan *scan)
{
	struct trace *trace = scan->reading->trace;
	AUTO(lives_deinit) struct lives lives;
	lives_init(&lives, trace, &scan->reading->filter, NULL);
	scan_note_walk(scan, lives.summary);
	VEC_EACH(life, &lives.lives) {
		const struct identity *who = &life->who;
		struct goroutine_row row = {
			.figures = {who->id, trace->processes.items[who->process].pid, life->start_ns, life->end_ns,
				    life->running_ns, lives.has_states ? life->runnable_ns : UINT64_MAX,
				    lives.has_states ? life->blocked_ns : UINT64_MAX},
			.function = who->from_c ? NO_INDEX : who->function,
			.creator = who->creator,
		};
		AUTO_FREE char *labels = identity_labels(who);
		if (who->shown && !scan_add(scan, &row, cursor_over(labels, strlen(labels) + 1), NO_INDEX, 0))
			return;
	}
}

static void goroutine_cell(const struct scan *scan, const void *bytes, struct cursor extra, int column,
			   sqlite3_context *result)
{
	const struct goroutine_row *row = bytes;
	if (column < GOROUTINE_FUNCTION)
		cell_number(result, row->figures[column]);
	else if (column == GOROUTINE_LABELS)
		cell_new_text(result, must_strdup(cursor_string(&extra)));
	else
		cell_text(result, identity_function_name(scan->reading->trace,
							 column == GOROUTINE_CREATOR ? row->creator : row->function));
}

const struct sql_table goroutines_table = {
	.name = "goroutines",
	.help = "One row for each goroutine",
	.columns = GOROUTINE_COLUMNS,
	.row_size = sizeof(struct goroutine_row),
	.produce = produce_goroutines,
	.cell = goroutine_cell,
};
