// The info command.

#include "analysis/profile.h"
#include "base/demangle.h"
#include "base/units.h"
#include "cli/overhead.h"
#include "cli/reading.h"
#include "model/wait.h"
#include "present/escape.h"

enum {
	TEXT_ROWS = 20
};

static const struct column_spec PROCESS_COLUMNS[] = {{"pid", "Process", CELL_ID},
						     {"parent_pid", "Parent", CELL_ID},
						     {"command", "Command", CELL_TEXT},
						     {"origin", "Origin", CELL_TEXT}};
static const struct column_spec THREAD_COLUMNS[] = {
	{"tid", "Thread", CELL_ID}, {"pid", "Process", CELL_ID}, {"name", "Name", CELL_TEXT}};
static const struct column_spec MODULE_COLUMNS[] = {
	{"functions_selected", "Selected", CELL_COUNT},
	{"functions_traced", "Traced", CELL_COUNT},
	{"name", NULL, CELL_TEXT},
	{"path", "Module", CELL_TEXT},
	{"build_id", NULL, CELL_TEXT},
	{"ran_unpatched", NULL, CELL_BOOL},
	{NULL, "Note", CELL_TEXT},
};
static const struct column_spec SKIPPED_COLUMNS[] = {
	{"name", "Skipped", CELL_TEXT},
	{"module", "Module", CELL_TEXT},
	{"address", NULL, CELL_ADDRESS},
	{"reason", "Because it", CELL_TEXT},
};

static const struct column_spec DEMOTION_COLUMNS[] = {{"name", "Demoted", CELL_TEXT},
						      {"to", "To", CELL_TEXT},
						      {"time_ns", "At", CELL_DURATION},
						      {"pid", "Process", CELL_ID}};

static void add_demotion(struct table *table, const struct trace *trace, size_t index)
{
	const struct trace_demotion *demotion = &trace->demotions.items[index];
	AUTO_FREE char *name = demangle_name(trace->functions.items[demotion->function].symbols);
	table_text(table, name);
	table_text(table, demotion->to == DEMOTED_NOT ? "timed" : demotion_name(demotion->to));
	table_number(table, demotion->time_ns);
	table_number(table, trace->processes.items[demotion->process].pid);
}

static void add_process(struct table *table, const struct trace *trace, size_t index)
{
	const struct trace_process *process = &trace->processes.items[index];
	table_number(table, process->pid);
	table_number(table, process->parent_pid);
	static const char *const origins[] = {[ORIGIN_UNKNOWN] = NULL, [ORIGIN_NEW] = "new", [ORIGIN_EXEC] = "exec"};
	table_text(table, process->command);
	table_text(table, origins[process->origin]);
}

static void add_thread(struct table *table, const struct trace *trace, size_t index)
{
	const struct trace_thread *thread = &trace->threads.items[index];
	table_number(table, thread->tid);
	table_number(table, trace_pid_of(trace, (uint32_t)index));
	table_text(table, *thread->name ? thread->name : NULL);
}

static void add_module(struct table *table, const struct trace *trace, size_t index)
{
	const struct trace_module *module = &trace->modules.items[index];
	table_number(table, module->selected);
	table_number(table, module->traced);
	table_text(table, module->name);
	table_text(table, module->path);
	table_text(table, *module->build_id ? module->build_id : NULL);
	table_number(table, module->ran_unpatched);
	table_text(table, module->ran_unpatched ? "ran without probes for a while" : NULL);
}

static void add_skipped(struct table *table, const struct trace *trace, size_t index)
{
	const struct trace_skipped *skipped = &trace->skipped.items[index];
	AUTO_FREE char *name = demangle_name(skipped->symbol);
	AUTO_FREE char *short_name = demangle_shorten(name);
	table_text(table, table->format == OUTPUT_TEXT ? short_name : name);
	table_text(table, trace->modules.items[skipped->module].name);
	table_number(table, skipped->address);
	table_text(table, skipped->reason);
}

static void print_tables(struct reading *reading)
{
	const struct trace *trace = reading->trace;
	const struct {
		const char *key;
		const struct column_spec *columns;
		size_t column_count, row_count;
		void (*add)(struct table *table, const struct trace *trace, size_t index);
	} tables[] = {
		{"processes", PROCESS_COLUMNS, ARRAY_SIZE(PROCESS_COLUMNS), trace->processes.count, add_process},
		{"threads", THREAD_COLUMNS, ARRAY_SIZE(THREAD_COLUMNS), trace->threads.count, add_thread},
		{"modules", MODULE_COLUMNS, ARRAY_SIZE(MODULE_COLUMNS), trace->modules.count - trace_has_samples(trace),
		 add_module},
		{"skipped", SKIPPED_COLUMNS, ARRAY_SIZE(SKIPPED_COLUMNS), trace->skipped.count, add_skipped},
		{"demotions", DEMOTION_COLUMNS, ARRAY_SIZE(DEMOTION_COLUMNS), trace->demotions.count, add_demotion},
	};
	bool text = reading->format == OUTPUT_TEXT;
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		struct table table;
		size_t shown = text ? MIN(tables[i].row_count, TEXT_ROWS) : tables[i].row_count;
		if (text && shown)
			putchar('\n');
		table_begin(&table, reading->format, &reading->json, tables[i].key, tables[i].columns,
			    tables[i].column_count);
		for (size_t row = 0; row < shown; row++)
			tables[i].add(&table, trace, row);
		table_end(&table);
		if (shown < tables[i].row_count)
			printf("and %s more, which --json lists\n", label_count(tables[i].row_count - shown).text);
	}
}

struct facts {
	struct walk_summary summary;
	uint64_t selected, traced, called;

	struct cpu_summary cpu;
	const char *clock;
};

static const struct {
	const char *key, *words;
} SAMPLE_SOURCES[SAMPLE_SOURCE_COUNT] = {
	[SAMPLED_BY_PERF] = {"perf", "perf events"},
	[SAMPLED_BY_PERF_USER] = {"perf-user", "perf events, without the kernel"},
	[SAMPLED_BY_PTRACE] = {"ptrace", "ptrace, without the kernel"},
};

static uint64_t count_called(const struct profile *profile)
{
	uint64_t count = 0;
	VEC_EACH(row, &profile->rows)
		count += !totals_are_only_sampled(row);
	return count;
}

static void count_chosen_calls(struct reading *reading, struct facts *facts)
{
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, reading->trace, &reading->filter, false);
	facts->called = count_called(&profile);
	facts->summary.calls = 0;
	VEC_EACH(row, &profile.rows)
		facts->summary.calls += totals_calls(row) + row->counted;
}

static struct facts gather_facts(struct reading *reading)
{
	struct trace *trace = reading->trace;
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, trace, &FILTER_EVERYTHING, false);
	struct facts facts = {
		.summary = profile.summary,
		.called = count_called(&profile),
		.cpu = profile.cpu,
		.clock = trace->start.clock == CLOCK_KIND_TSC ? "tsc" : "kernel",
	};
	VEC_EACH(module, &trace->modules) {
		facts.selected += module->selected;
		facts.traced += module->traced;
	}
	if (filter_hides_calls(&reading->filter))
		count_chosen_calls(reading, &facts);
	return facts;
}

static void print_json(struct json *json, const struct trace *trace, const struct facts *facts)
{
	json_string(json, "command", trace->start.command);
	json_string(json, "host", trace->start.host);
	json_string(json, "architecture", trace->start.architecture);
	json_string(json, "started", label_moment(trace->start.wall_ns).text);
	json_string(json, "weft_version", trace->start.version);
	json_number(json, "format_version", trace->version);
	json_bool(json, "attached", trace->start.attached);
	json_number(json, "duration_ns", facts->summary.duration_ns);
	json_number(json, "process_count", trace_count_processes(trace));
	json_number(json, "size_bytes", trace->size);
	json_number(json, "events", facts->summary.events);
	json_number(json, "calls", facts->summary.calls);
	json_number(json, "functions_selected", facts->selected);
	json_number(json, "functions_traced", facts->traced);
	json_number(json, "functions_called", facts->called);
	json_string(json, "clock", facts->clock);
	json_bool(json, "precise", trace->start.precise);
	json_string(json, "kernel", trace->start.features & RECORDED_SCHED ? KERNEL_NAMES[trace->start.kernel] : NULL);
	json_string(json, "sample_source", SAMPLE_SOURCES[trace->start.sample_source].key);
	json_optional(json, "sample_hz", trace_has_samples(trace) ? trace->start.sample_hz : JSON_NULL);
	json_optional(json, "samples", trace_has_samples(trace) ? facts->summary.samples : JSON_NULL);
	json_bool(json, "counts_only", trace->start.features & RECORDED_COUNTS);
	json_number(json, "min_duration_ns", trace->start.min_duration_ns);
	json_string(json, "snapshot", trace->snapshot_cause);
	json_number(json, "from_ns", trace->from_ns);
	json_decimal(json, "probe_cost_ns", (double)trace->start.probe_cost_ps / 500);
	json_decimal(json, "probe_error_ns", (double)trace->start.probe_error_ps / 500);
	if (trace->end.overhead.own_ns)
		json_decimal(json, "overhead", overhead_fraction(&trace->end.overhead));
	else
		json_string(json, "overhead", NULL);
	json_open(json, "notices", '[');
	VEC_EACH(notice, &trace->notices)
		json_string(json, NULL, *notice);
	json_close(json, ']');
}

static void print_field(const char *title, char *text)
{
	printf("%-11s", title);
	escape_print(stdout, text);
	putchar('\n');
	free(text);
}

static char *describe_scheduler(const struct trace *trace)
{
	const char *kernel = KERNEL_NAMES[trace->start.kernel];
	const struct wait_source *source = wait_source_at(trace, WAIT_LEVEL_PROGRAM);
	return source ? must_format("%s, with %s", kernel, source->what) : must_strdup(kernel);
}

static char *describe_overhead(const struct trace_overhead *overhead)
{
	AUTO_FREE char *parts = overhead_describe(overhead);
	return must_format("%.1f%%: %s", 100 * overhead_fraction(overhead), parts);
}

static void print_text(const struct trace *trace, const struct facts *facts)
{
	const struct walk_summary *summary = &facts->summary;
	AUTO_FREE char *shortfall = reading_shortfall(trace, summary);
	print_field(trace->start.attached ? "Attached" : "Command", must_strdup(trace->start.command));
	print_field("Recorded",
		    must_format("%.19sZ on %s, for %s, by weft %s", label_moment(trace->start.wall_ns).text,
				trace->start.host, label_duration(summary->duration_ns).text, trace->start.version));
	print_field("Machine", must_strdup(trace->start.architecture));
	print_field("Complete", shortfall ? must_format("no: %s", shortfall) : must_strdup("yes"));
	if (trace->processes.count > 1)
		print_field("Processes", must_strdup(label_count(trace_count_processes(trace)).text));
	print_field("Calls", must_format("%s, in %s; %s lost", label_count(summary->calls).text,
					 label_things(summary->events, "event").text,
					 label_things(summary->lost_events, "event").text));
	if (trace_has_samples(trace))
		print_field("Samples",
			    must_format("%s at %s Hz, by %s; %s in weft's probes", label_count(summary->samples).text,
					label_count(trace->start.sample_hz).text,
					SAMPLE_SOURCES[trace->start.sample_source].words,
					label_count(facts->cpu.weft.count).text));
	print_field("Functions", must_format("%s selected, %s traced, %s called", label_count(facts->selected).text,
					     label_count(facts->traced).text, label_count(facts->called).text));
	print_field("Size", summary->calls ? must_format("%s, %.2f bytes a call", label_size(trace->size).text,
							 (double)trace->size / (double)summary->calls)
					   : must_strdup(label_size(trace->size).text));
	print_field("Clock",
		    must_format("%s%s; probes cost %.1f ns a call, give or take %.1f", facts->clock,
				trace->start.precise ? ", fenced" : "", (double)trace->start.probe_cost_ps / 500,
				(double)trace->start.probe_error_ps / 500));
	if (trace->end.overhead.own_ns)
		print_field("Overhead", describe_overhead(&trace->end.overhead));
	if (trace->start.features & RECORDED_SCHED)
		print_field("Scheduler", describe_scheduler(trace));
	if (trace->snapshot_cause)
		print_field("Snapshot", must_format("of the time from %s on, because %s",
						    label_duration(trace->from_ns).text, trace->snapshot_cause));
	if (trace->start.min_duration_ns)
		print_field("Timeline",
			    must_format("without calls under %s", label_duration(trace->start.min_duration_ns).text));
	VEC_EACH(notice, &trace->notices)
		print_field("Notice", must_strdup(*notice));
}

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(reading_deinit) struct reading reading;
	struct error *error = reading_init(&reading, command, argc, argv, NULL, READ_FILTERS);
	if (error)
		return conclude(error, EXIT_FAILURE);
	struct facts facts = gather_facts(&reading);
	reading_begin(&reading, stdout);
	if (reading.format == OUTPUT_JSON)
		print_json(&reading.json, reading.trace, &facts);
	else
		print_text(reading.trace, &facts);
	print_tables(&reading);
	reading_end(&reading, &facts.summary);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command info_command = {
	.name = "info",
	.summary = "Show what was recorded, skipped and lost",
	.usage = "weft info [OPTION...] [TRACE]",
	.example = "weft info --json weft.trace",
	.run = run,
};
