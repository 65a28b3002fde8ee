#include "cli/cpu_report.h"

#include "present/estimate.h"

static const struct column_spec COLUMNS[] = {
	{NULL, NULL, CELL_ID},
	{NULL, "Thread", CELL_ID},
	{NULL, "Name", CELL_TEXT},
	// The report by function starts here.
	{NULL, "Share", CELL_COUNT},
	{NULL, "Self CPU", CELL_DURATION},
	{NULL, "±", CELL_DURATION},
	{NULL, "Total CPU", CELL_DURATION},
	{NULL, "Calls", CELL_COUNT},
	{NULL, "p50", CELL_DURATION},
	{NULL, "p99", CELL_DURATION},
	{NULL, "Longest", CELL_DURATION},
	{NULL, "Function", CELL_TEXT},
	{NULL, "Module", CELL_TEXT},
};

enum {
	THREAD_COLUMNS = 3
};

void cpu_report_begin(struct table *table, const struct profile *profile)
{
	size_t skipped = profile->by_thread ? 0 : THREAD_COLUMNS;
	table_begin(table, OUTPUT_TEXT, NULL, NULL, COLUMNS + skipped, ARRAY_SIZE(COLUMNS) - skipped);
}

static struct label label_calls(const struct profile *profile, const struct function_totals *totals)
{
	const struct trace_function *function = &profile->trace->functions.items[totals->function];
	struct trace_estimate estimate;
	bool has_estimate = profile_estimate_calls(profile, totals, &estimate);
	uint64_t seen = totals_calls(totals) + totals->counted;
	if (profile_count_is_whole(profile, totals))
		return label_count(seen);
	if (has_estimate && estimate.error == UINT64_MAX)
		return label_about(label_count(estimate.calls));
	if (has_estimate)
		return label_about_count(estimate.calls, estimate.error);
	return function->untraced || !seen ? (struct label){""} : label_at_least(label_count(seen));
}

static void add_durations(struct table *table, const struct trace *trace, const struct function_totals *totals)
{
	static const unsigned percents[] = {50, 99};
	bool is_timed = totals_calls(totals);
	bool is_partial = is_timed && trace->functions.items[totals->function].demoted;
	for (size_t i = 0; i < ARRAY_SIZE(percents); i++) {
		uint64_t ns = is_timed ? totals_percentile_ns(totals, percents[i]) : CELL_NULL;
		if (is_partial)
			table_text(table, label_about_duration(ns).text);
		else
			table_number(table, ns);
	}
	if (is_partial)
		table_text(table, label_at_least(label_duration(totals->max_elapsed_ns)).text);
	else
		table_number(table, is_timed ? totals->max_elapsed_ns : CELL_NULL);
}

void cpu_report_add_cells(struct table *table, const struct reading *reading, const struct profile *profile,
			  const struct function_totals *totals, uint64_t whole_ns)
{
	const struct function_cpu *cpu = totals->cpu;
	AUTO_FREE char *name = reading_short_name(reading, totals->function);
	table_text(table, label_share(cpu->best_self.ns, whole_ns).text);
	table_text(table, label_about_duration(cpu->best_self.ns).text);
	table_number(table, cpu->best_self.error_ns);
	table_text(table, label_about_duration(cpu->best_total.ns).text);
	table_text(table, label_calls(profile, totals).text);
	add_durations(table, reading->trace, totals);
	table_text(table, name);
	AUTO_FREE char *source = trace_function_source(reading->trace, totals->function);
	bool is_script = source && trace_is_interpreted(reading->trace, totals->function);
	table_text(table, is_script ? basename(source) : trace_module_name_of(reading->trace, totals->function));
}

void cpu_report_print_legend(const struct profile *profile)
{
	bool has_times = false;
	VEC_EACH(row, &profile->rows)
		has_times |= totals_calls(row) > 0;
	puts("~ is an estimate, whose ± holds 19 times in 20. ≥ covers only the calls that probes saw. Other counts "
	     "are "
	     "exact.");
	if (has_times)
		puts("p50 and p99 are of timed calls, with their sleeps. Longest is as it elapsed. '--sort total' has "
		     "more times.");
}

void cpu_report_summarize(struct reading *reading, const struct cpu_summary *summary)
{
	const struct trace *trace = reading->trace;
	bool is_sampled = trace_has_samples(trace);
	uint64_t count = summary->program.count + summary->weft.count;
	if (reading->format == OUTPUT_JSON) {
		json_optional(&reading->json, "samples", is_sampled ? count : JSON_NULL);
		json_optional(&reading->json, "cpu_ns", is_sampled ? summary->program.ns : JSON_NULL);
		json_optional(&reading->json, "weft_samples", is_sampled ? summary->weft.count : JSON_NULL);
		json_optional(&reading->json, "weft_cpu_ns", is_sampled ? summary->weft.ns : JSON_NULL);
	}
	if (reading->format != OUTPUT_TEXT || !is_sampled)
		return;
	printf("CPU time is from %s: %s in the program", label_things(count, "sample").text,
	       label_duration(summary->program.ns).text);
	if (summary->weft.count)
		printf(", and %s more in weft's probes", label_duration(summary->weft.ns).text);
	puts(trace->start.sample_source == SAMPLED_BY_PERF ? "." : ". Time in the kernel was not seen.");
}
