// The report command.
#include "analysis/profile.h"
#include "base/demangle.h"
#include "base/units.h"
#include "cli/cpu_report.h"
#include "cli/hints.h"
#include "cli/latency.h"
#include "present/escape.h"
#include "present/estimate.h"

enum sort_key {
	SORT_SELF,
	SORT_TOTAL,
	SORT_CALLS,
	SORT_MEAN,
	SORT_MIN,
	SORT_P50,
	SORT_P90,
	SORT_P99,
	SORT_MAX,
	SORT_NAME,
	SORT_CPU,
	SORT_CPU_TOTAL,
	SORT_UNCHOSEN,
};

static const char *const SORT_KEYS[] = {"self", "total", "calls", "mean", "min",       "p50", "p90",
					"p99",  "max",   "name",  "cpu",  "cpu-total", NULL};

static const struct column_spec COLUMNS[] = {
	{"pid", NULL, CELL_ID},
	{"tid", "Thread", CELL_ID},
	{"thread_name", "Name", CELL_TEXT},
	// The report by function starts here.
	{"name", NULL, CELL_TEXT},
	{"module", NULL, CELL_TEXT},
	{"calls", NULL, CELL_COUNT},
	{NULL, "Calls", CELL_COUNT},
	{"timed_calls", NULL, CELL_COUNT},
	{"seen_calls", NULL, CELL_COUNT},
	{"demoted", NULL, CELL_TEXT},
	{"total_ns", "Total", CELL_DURATION},
	{"error_ns", NULL, CELL_DURATION},
	{NULL, "±", CELL_DURATION},
	{NULL, "Elapsed", CELL_DURATION},
	{"self_ns", "Self", CELL_DURATION},
	{"self_error_ns", NULL, CELL_DURATION},
	{"parked_ns", NULL, CELL_DURATION},
	{NULL, "Parked", CELL_DURATION},
	{"on_cpu_ns", "On CPU", CELL_DURATION},
	{"off_cpu_ns", "Off CPU", CELL_DURATION},
	{"min_ns", NULL, CELL_DURATION},
	{"p50_ns", "p50", CELL_DURATION},
	{"p90_ns", NULL, CELL_DURATION},
	{"p99_ns", "p99", CELL_DURATION},
	{"max_ns", "Max", CELL_DURATION},
	{NULL, "Max elapsed", CELL_DURATION},
	{"estimated", NULL, CELL_COUNT},
	{"unwound", NULL, CELL_COUNT},
	{"unfinished", NULL, CELL_COUNT},
	{"symbol", NULL, CELL_TEXT},
	{"signature", NULL, CELL_TEXT},
	{"address", NULL, CELL_ADDRESS},
	{"file", NULL, CELL_TEXT},
	{"line", NULL, CELL_ID},
	{"cut", NULL, CELL_COUNT},
	{"whole_max_ns", NULL, CELL_DURATION},
	{"elapsed_ns", NULL, CELL_DURATION},
	{"max_elapsed_ns", NULL, CELL_DURATION},
	{"samples", NULL, CELL_COUNT},
	{"cpu_self_ns", NULL, CELL_DURATION},
	{"cpu_total_ns", NULL, CELL_DURATION},
	{"cpu_error_ns", NULL, CELL_DURATION},
	{"cpu_total_error_ns", NULL, CELL_DURATION},
	{"estimated_calls", NULL, CELL_COUNT},
	{"estimated_calls_error", NULL, CELL_COUNT},
	{"inlined", NULL, CELL_BOOL},
	{"module_ran_unpatched", NULL, CELL_BOOL},
	{NULL, "Self CPU", CELL_DURATION},
	{NULL, "Function", CELL_TEXT},
	{NULL, "Where", CELL_TEXT},
	{NULL, "Note", CELL_TEXT},
};

enum {
	THREAD_COLUMNS = 3
};

struct row {
	const struct function_totals *totals;
	const char *name;
	uint64_t rank;
};

static uint64_t percentile_or_null(const struct function_totals *totals, unsigned percent)
{
	return totals_calls(totals) ? totals_percentile_ns(totals, percent) : CELL_NULL;
}

static uint64_t best_count(const struct profile *profile, const struct function_totals *totals)
{
	struct trace_estimate estimate;
	bool has_estimate = profile_estimate_calls(profile, totals, &estimate);
	bool is_estimated = has_estimate && !profile_count_is_whole(profile, totals);
	return is_estimated ? estimate.calls : totals_calls(totals) + totals->counted;
}

static uint64_t rank_of(const struct profile *profile, const struct function_totals *totals, enum sort_key key)
{
	static const unsigned percents[] = {
		[SORT_MIN] = 0, [SORT_P50] = 50, [SORT_P90] = 90, [SORT_P99] = 99, [SORT_MAX] = 100};
	uint64_t calls = totals_calls(totals);
	switch (key) {
	case SORT_SELF:
		return totals->self_ns;
	case SORT_TOTAL:
		return totals->total_ns;
	case SORT_CALLS:
		return best_count(profile, totals);
	case SORT_MEAN:
		return calls ? totals->total_ns / calls : 0;
	case SORT_NAME:
		return 0;
	case SORT_CPU:
		return totals->cpu->best_self.ns;
	case SORT_CPU_TOTAL:
		return totals->cpu->best_total.ns;
	default:
		return calls ? totals_percentile_ns(totals, percents[key]) : 0;
	}
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left;
	const struct row *b = right;
	if (a->totals->thread != b->totals->thread)
		return COMPARE(a->totals->thread, b->totals->thread);
	if (a->rank != b->rank)
		return COMPARE(b->rank, a->rank);
	int by_name = strcmp(a->name, b->name);
	return by_name ? by_name : COMPARE(a->totals->function, b->totals->function);
}

static bool module_ran_unpatched(const struct trace *trace, uint32_t function)
{
	return trace->modules.items[trace->functions.items[function].module].ran_unpatched;
}

static char *describe_demotion(const struct trace *trace, const struct function_totals *totals)
{
	enum demotion demoted = trace->functions.items[totals->function].demoted;
	if (totals_are_only_sampled(totals))
		return must_strdup("only sampled");
	if (module_ran_unpatched(trace, totals->function))
		return must_format("%s timed, and its module also ran without probes",
				   label_count(totals_calls(totals)).text);
	if (demoted == DEMOTED_TO_UNPATCHED)
		return must_format("unpatched after %s calls, of which %s timed",
				   label_count(totals_calls(totals) + totals->counted).text,
				   label_count(totals_calls(totals)).text);
	return demoted ? must_format("demoted: only %s timed", label_count(totals_calls(totals)).text)
		       : must_strdup("");
}

static char *describe_outcomes(const struct trace *trace, const struct function_totals *totals)
{
	char *text = describe_demotion(trace, totals);
	for (enum outcome outcome = OUTCOME_ESTIMATED; outcome < OUTCOME_COUNT; outcome++) {
		if (!totals->outcomes[outcome])
			continue;
		AUTO_FREE char *before = text;
		text = must_format("%s%s%s %s", before, *before ? ", " : "",
				   label_count(totals->outcomes[outcome]).text, outcome_name(outcome));
	}
	if (!totals->cut)
		return text;
	AUTO_FREE char *before = text;
	AUTO_FREE char *whole =
		must_format(" from %s%s", totals->cut > 1 ? "up to " : "", label_duration(totals->whole_max_ns).text);
	return must_format("%s%s%s cut%s", before, *before ? ", " : "", label_count(totals->cut).text,
			   totals->whole_max_ns ? whole : "");
}

static bool has_times(const struct trace *trace, const struct function_totals *totals)
{
	return !(trace->start.features & RECORDED_COUNTS) && !totals_are_only_sampled(totals);
}

static void add_estimates(struct table *table, const struct profile *profile, const struct function_totals *totals)
{
	const struct function_cpu *cpu = totals->cpu;
	struct trace_estimate estimate;
	bool has_estimate = profile_estimate_calls(profile, totals, &estimate);
	table_number(table, cpu ? cpu->own.count : CELL_NULL);
	table_number(table, cpu ? cpu->best_self.ns : CELL_NULL);
	table_number(table, cpu ? cpu->best_total.ns : CELL_NULL);
	table_number(table, cpu ? cpu->best_self.error_ns : CELL_NULL);
	table_number(table, cpu ? cpu->best_total.error_ns : CELL_NULL);
	table_number(table, has_estimate ? estimate.calls : CELL_NULL);
	table_number(table, has_estimate ? estimate.error : CELL_NULL);
	table_number(table, trace_is_inlined(profile->trace, totals->function));
	table_number(table, module_ran_unpatched(profile->trace, totals->function));
	table_text(table, cpu ? label_about_duration(cpu->best_self.ns).text : NULL);
}

static void add_function_cells(struct table *table, const struct reading *reading, const struct profile *profile,
			       const struct function_totals *totals)
{
	bool has_code = trace_has_address(reading->trace, totals->function);
	const struct trace_function *function = &reading->trace->functions.items[totals->function];
	const char *module = reading->trace->modules.items[function->module].name;
	AUTO_FREE char *signature = demangle_signature(function->symbols);
	AUTO_FREE char *short_name = reading_short_name(reading, totals->function);
	AUTO_FREE char *source = trace_function_source(reading->trace, totals->function);
	AUTO_FREE char *note = describe_outcomes(reading->trace, totals);
	table_text(table, function->symbols);
	table_text(table, signature);
	table_number(table, has_code ? function->address : CELL_NULL);
	table_text(table, function->file);
	table_number(table, function->line ? function->line : CELL_NULL);
	table_number(table, totals->cut);
	table_number(table, totals->whole_max_ns ? totals->whole_max_ns : CELL_NULL);
	table_number(table, has_times(reading->trace, totals) ? totals->elapsed_ns : CELL_NULL);
	table_number(table, totals_calls(totals) ? totals->max_elapsed_ns : CELL_NULL);
	add_estimates(table, profile, totals);
	table_text(table, short_name);
	table_text(table, source ? basename(source) : module);
	table_text(table, note);
}

static void add_thread_cells(struct table *table, const struct trace *trace, uint32_t index)
{
	const struct trace_thread *thread = &trace->threads.items[index];
	table_number(table, trace_pid_of(trace, index));
	table_number(table, thread->tid);
	table_text(table, *thread->name ? thread->name : NULL);
}

static void add_calls_text(struct table *table, const struct profile *profile, const struct function_totals *totals)
{
	uint64_t seen = totals_calls(totals) + totals->counted;
	if (trace_is_inlined(profile->trace, totals->function) && seen)
		table_text(table, label_about(label_count(seen)).text);
	else
		table_number(table, profile_count_is_whole(profile, totals) ? seen : CELL_NULL);
}

static void add_cells(struct table *table, struct reading *reading, const struct profile *profile,
		      const struct row *row)
{
	const struct trace *trace = reading->trace;
	const struct function_totals *totals = row->totals;
	table_text(table, row->name);
	table_text(table, trace_module_name_or_null(trace, totals->function));
	enum demotion demoted = trace->functions.items[totals->function].demoted;
	uint64_t seen = totals_calls(totals) + totals->counted;
	table_number(table, profile_count_is_whole(profile, totals) ? seen : CELL_NULL);
	add_calls_text(table, profile, totals);
	table_number(table, totals_calls(totals));
	table_number(table, seen);
	table_text(table, demotion_name(demoted));
	bool timed = has_times(trace, totals);
	uint64_t error_ns = calls_error_ns(trace, &reading->filter, totals->events);
	bool sched = trace->start.features & RECORDED_SCHED;
	const uint64_t times[] = {
		totals->total_ns,
		error_ns,
		reading->filter.raw ? CELL_NULL : error_ns,
		reading_notable_elapsed_ns(reading, totals->elapsed_ns, totals->total_ns),
		totals->self_ns,
		calls_error_ns(trace, &reading->filter, totals->self_events),
		totals->parked_ns,
		totals->parked_ns ? totals->parked_ns : CELL_NULL,
		sched ? totals->total_ns - MIN(totals->parked_ns + totals->off_cpu_ns, totals->total_ns) : CELL_NULL,
		sched ? totals->off_cpu_ns : CELL_NULL};
	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		table_number(table, timed ? times[i] : CELL_NULL);
	static const unsigned percents[] = {0, 50, 90, 99, 100};
	for (size_t i = 0; i < ARRAY_SIZE(percents); i++)
		table_number(table, percentile_or_null(totals, percents[i]));
	table_number(table, reading_notable_elapsed_ns(reading, totals->max_elapsed_ns, totals->max_ns));
	for (enum outcome outcome = OUTCOME_ESTIMATED; outcome < OUTCOME_COUNT; outcome++)
		table_number(table, timed ? totals->outcomes[outcome] : CELL_NULL);
	add_function_cells(table, reading, profile, totals);
}

enum {
	LEADING_ROWS = 10,
	HINTED_ROWS = 30,
};

static void find_hints(struct reading *reading, const struct row *rows, size_t count)
{
	struct trace *trace = reading->trace;
	AUTO_FREE bool *wanted = NEW_ARRAY(bool, trace->functions.count);
	for (size_t i = 0; i < count; i++)
		wanted[rows[i].totals->function] = trace_function_is_nameless(trace, rows[i].totals->function);
	reading->hints = hints_find(trace, wanted);
}

static void say_nameless(const struct trace *trace, uint32_t function)
{
	AUTO_FREE char *module = escape_text(trace_module_name_of(trace, function), "");
	printf("%s is stripped. For names, install its debug symbols (a -dbgsym package, on Debian) or set "
	       "DEBUGINFOD_URLS, and run 'weft symbolize'.\n",
	       module);
}

static bool is_by_cpu(enum sort_key key)
{
	return key == SORT_CPU || key == SORT_CPU_TOTAL;
}

static void print_functions(struct reading *reading, const struct profile *profile, enum sort_key key)
{
	AUTO_VEC VEC(struct row) rows = {0};
	VEC_EACH(totals, &profile->rows)
		VEC_PUSH(&rows, (struct row){totals, trace_function_name(reading->trace, totals->function),
					     rank_of(profile, totals, key)});
	VEC_SORT(&rows, compare_rows);
	uint64_t limit = reading_row_limit(reading);
	if (reading->format == OUTPUT_TEXT)
		find_hints(reading, rows.items, MIN(rows.count, MIN(limit, HINTED_ROWS)));
	uint64_t shown = 0;
	uint64_t in_thread = 0;
	uint32_t nameless = NO_INDEX;
	size_t skipped_columns = profile->by_thread ? 0 : THREAD_COLUMNS;
	struct table table;
	bool leads_with_cpu = is_by_cpu(key) && reading->format == OUTPUT_TEXT;
	uint64_t cpu_ns = profile_cpu_ns(profile);
	if (leads_with_cpu)
		cpu_report_begin(&table, profile);
	else
		table_begin(&table, reading->format, &reading->json, "functions", COLUMNS + skipped_columns,
			    ARRAY_SIZE(COLUMNS) - skipped_columns);
	VEC_EACH(row, &rows) {
		in_thread = row > rows.items && row[-1].totals->thread == row->totals->thread ? in_thread + 1 : 0;
		if (in_thread >= limit)
			continue;
		if (profile->by_thread)
			add_thread_cells(&table, reading->trace, row->totals->thread);
		if (leads_with_cpu)
			cpu_report_add_cells(&table, reading, profile, row->totals, cpu_ns);
		else
			add_cells(&table, reading, profile, row);
		shown++;
		if (nameless == NO_INDEX && in_thread < LEADING_ROWS &&
		    trace_function_is_nameless(reading->trace, row->totals->function))
			nameless = row->totals->function;
	}
	table_end(&table);
	if (reading->format != OUTPUT_TEXT) {
		cpu_report_summarize(reading, &profile->cpu);
		return;
	}
	if (!rows.count) {
		puts(trace_has_samples(reading->trace) ? "No calls or samples." : "No calls.");
		return;
	}
	putchar('\n');
	reading_print_cut(shown, rows.count, SORT_KEYS[key]);
	cpu_report_summarize(reading, &profile->cpu);
	if (leads_with_cpu)
		cpu_report_print_legend(profile);
	else
		reading_print_accuracy(reading);
	reading_print_elapsed_legend(reading);
	if (nameless != NO_INDEX)
		say_nameless(reading->trace, nameless);
}

static enum sort_key choose_key(const struct profile *profile, enum sort_key wanted)
{
	if (wanted == SORT_UNCHOSEN && profile->cpu.program.count)
		return SORT_CPU;
	if (wanted == SORT_NAME || is_by_cpu(wanted))
		return wanted;
	if (profile->trace->start.features & RECORDED_COUNTS)
		return SORT_CALLS;
	return wanted == SORT_UNCHOSEN ? SORT_SELF : wanted;
}

static int run(const struct command *command, int argc, char **argv)
{
	int key = SORT_UNCHOSEN;
	bool by_thread = false;
	const char *histogram = NULL;
	const struct option_spec options[] = {
		OPTION_CHOICE('s', "sort", "KEY", "Order by", &key, SORT_KEYS),
		{0, "by-thread", NULL, "A table for each thread", option_flag, &by_thread},
		{0, "histogram", "GLOB", "The spread of one function's durations instead", option_text, &histogram},
		{0},
	};
	AUTO(reading_deinit) struct reading reading;
	struct error *error =
		reading_init(&reading, command, argc, argv, options, READ_FILTERS | READ_TABLE | READ_SAMPLES);
	if (histogram && by_thread)
		command_misuse(command,
			       "--histogram covers all threads; pick one with --thread instead of --by-thread");
	if (error || histogram)
		return conclude(error ? error : latency_print(&reading, histogram), EXIT_FAILURE);
	if (is_by_cpu(key) && !trace_has_samples(reading.trace))
		return conclude(trace_require_samples(reading.trace), EXIT_FAILURE);
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, reading.trace, &reading.filter, by_thread);
	reading_begin(&reading, stdout);
	print_functions(&reading, &profile, choose_key(&profile, key));
	reading_end(&reading, &profile.summary);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command report_command = {
	.name = "report",
	.summary = "Show calls and time by function",
	.usage = "weft report [OPTION...] [TRACE]",
	.example = "weft report --sort total --limit 20",
	.run = run,
};
