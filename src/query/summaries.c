#include "query/summaries.h"

#include <inttypes.h>

#include "analysis/profile.h"
#include "query/scan.h"

enum function_column {
	FUNCTION_NAME,
	FUNCTION_MODULE,
	FUNCTION_CALLS,
	FUNCTION_TOTAL,
	FUNCTION_SELF,
	FUNCTION_MIN,
	FUNCTION_P50,
	FUNCTION_P99,
	FUNCTION_MAX,
	FUNCTION_DEMOTED,
	FUNCTION_ADDRESS,
	FUNCTION_FILE,
	FUNCTION_LINE,
	FUNCTION_ELAPSED,
	FUNCTION_MAX_ELAPSED,
	FUNCTION_SAMPLES,
	FUNCTION_CPU_SELF,
	FUNCTION_CPU_TOTAL,
	FUNCTION_CPU_ERROR,
	FUNCTION_ESTIMATE,
	FUNCTION_ESTIMATE_ERROR,
	FUNCTION_INLINED,
	FUNCTION_COLUMN_COUNT,
};

static const struct sql_column FUNCTION_COLUMNS[FUNCTION_COLUMN_COUNT + 1] = {
	[FUNCTION_NAME] = {"name", "TEXT"},
	[FUNCTION_MODULE] = {"module", "TEXT"},
	[FUNCTION_CALLS] = {"calls", "INTEGER"},
	[FUNCTION_TOTAL] = {"total_ns", "INTEGER"},
	[FUNCTION_SELF] = {"self_ns", "INTEGER"},
	[FUNCTION_MIN] = {"min_ns", "INTEGER"},
	[FUNCTION_P50] = {"p50_ns", "INTEGER"},
	[FUNCTION_P99] = {"p99_ns", "INTEGER"},
	[FUNCTION_MAX] = {"max_ns", "INTEGER"},
	[FUNCTION_DEMOTED] = {"demoted", "TEXT"},
	[FUNCTION_ADDRESS] = {"address", "TEXT"},
	[FUNCTION_FILE] = {"file", "TEXT"},
	[FUNCTION_LINE] = {"line", "INTEGER"},
	[FUNCTION_ELAPSED] = {"elapsed_ns", "INTEGER", "total_ns, with the probes' cost left in"},
	[FUNCTION_MAX_ELAPSED] = {"max_elapsed_ns", "INTEGER"},
	[FUNCTION_SAMPLES] = {"samples", "INTEGER"},
	[FUNCTION_CPU_SELF] = {"cpu_self_ns", "INTEGER", "an estimate, give or take cpu_error_ns"},
	[FUNCTION_CPU_TOTAL] = {"cpu_total_ns", "INTEGER"},
	[FUNCTION_CPU_ERROR] = {"cpu_error_ns", "INTEGER"},
	[FUNCTION_ESTIMATE] = {"estimated_calls", "INTEGER", "of a function that was not always counted"},
	[FUNCTION_ESTIMATE_ERROR] = {"estimated_calls_error", "INTEGER"},
	[FUNCTION_INLINED] = {"inlined", "INTEGER"},
};

struct function_row {
	struct row_head head;
	uint64_t figures[FUNCTION_COLUMN_COUNT]; // by column; UINT64_MAX is null
	uint32_t function;
};

static void fill_times(uint64_t *figures, const struct trace *trace, const struct function_totals *totals)
{
	if ((trace->start.features & RECORDED_COUNTS) || totals_are_only_sampled(totals))
		return;
	figures[FUNCTION_TOTAL] = totals->total_ns;
	figures[FUNCTION_SELF] = totals->self_ns;
	figures[FUNCTION_ELAPSED] = totals->elapsed_ns;
	if (!totals_calls(totals))
		return;
	figures[FUNCTION_MIN] = totals_percentile_ns(totals, 0);
	figures[FUNCTION_P50] = totals_percentile_ns(totals, 50);
	figures[FUNCTION_P99] = totals_percentile_ns(totals, 99);
	figures[FUNCTION_MAX] = totals_percentile_ns(totals, 100);
	figures[FUNCTION_MAX_ELAPSED] = totals->max_elapsed_ns;
}

static void fill_estimates(uint64_t *figures, const struct profile *profile, const struct function_totals *totals)
{
	struct trace_estimate estimate;
	bool has_estimate = profile_estimate_calls(profile, totals, &estimate);
	if (has_estimate) {
		figures[FUNCTION_ESTIMATE] = estimate.calls;
		figures[FUNCTION_ESTIMATE_ERROR] = estimate.error;
	}
	if (!totals->cpu)
		return;
	figures[FUNCTION_SAMPLES] = totals->cpu->own.count;
	figures[FUNCTION_CPU_SELF] = totals->cpu->best_self.ns;
	figures[FUNCTION_CPU_TOTAL] = totals->cpu->best_total.ns;
	figures[FUNCTION_CPU_ERROR] = totals->cpu->best_self.error_ns;
}

static void produce_functions(struct scan *scan)
{
	AUTO(profile_deinit) struct profile profile;
	if (scan->index)
		index_read_profile(scan->index, &profile);
	else
		profile_init(&profile, scan->trace, scan->filter, false);
	scan_note_walk(scan, profile.summary);
	VEC_EACH(totals, &profile.rows) {
		struct function_row row = {.function = totals->function};
		for (size_t i = 0; i < FUNCTION_COLUMN_COUNT; i++)
			row.figures[i] = UINT64_MAX;
		row.figures[FUNCTION_INLINED] = trace_is_inlined(scan->trace, totals->function);
		if (profile_count_is_whole(&profile, totals))
			row.figures[FUNCTION_CALLS] = totals_calls(totals) + totals->counted;
		fill_times(row.figures, scan->trace, totals);
		fill_estimates(row.figures, &profile, totals);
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
	bool has_code = trace_has_address(scan->trace, row->function);
	switch (column) {
	case FUNCTION_NAME:
		return cell_text(result, function->name);
	case FUNCTION_MODULE:
		return cell_text(result, trace_module_name_or_null(scan->trace, row->function));
	case FUNCTION_DEMOTED:
		return cell_text(result, demotion_name(function->demoted));
	case FUNCTION_ADDRESS:
		return cell_new_text(result, has_code ? must_format("0x%" PRIx64, function->address) : NULL);
	case FUNCTION_FILE:
		return cell_text(result, function->file);
	case FUNCTION_LINE:
		return cell_number(result, function->line ? function->line : UINT64_MAX);
	default:
		cell_number(result, row->figures[column]);
	}
}

const struct sql_table functions_table = {
	.name = "functions",
	.help = "The rows of 'weft report'",
	.columns = FUNCTION_COLUMNS,
	.row_size = sizeof(struct function_row),
	.need_of_index = scan_needs_totals,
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
