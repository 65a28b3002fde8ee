#include "query/summaries.h"

#include <inttypes.h>

#include "analysis/profile.h"
#include "query/scan.h"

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
	struct trace *trace = scan->trace;
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, trace, scan->filter, false);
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
	const struct trace_function *function = &scan->trace->functions.items[row->function];
	switch (column) {
	case FUNCTION_NAME:
		return cell_text(result, function->name);
	case FUNCTION_MODULE:
		return cell_text(result, scan->trace->modules.items[function->module].name);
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
	const struct trace *trace = scan->trace;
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
	const struct trace_thread *thread = &scan->trace->threads.items[((const struct thread_row *)row)->thread];
	const struct trace_process *process = &scan->trace->processes.items[thread->process];
	switch (column) {
	case THREAD_PID:
		return cell_number(result, process->pid);
	case THREAD_TID:
		return cell_number(result, thread->tid);
	case THREAD_NAME:
		return cell_text(result, *thread->name ? thread->name : NULL);
	default:
		return cell_text(result, process->command);
	}
}

const struct sql_table threads_table = {
	.name = "threads",
	.help = "One row for each thread, as it was last",
	.columns = THREAD_COLUMNS,
	.row_size = sizeof(struct thread_row),
	.produce = produce_threads,
	.cell = thread_cell,
};
