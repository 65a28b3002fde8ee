#include "features/go/cgo_command.h"

#include "base/units.h"
#include "features/table.h"
#include "present/escape.h"

enum {
	BAR_WIDTH = 32,
	MAX_INDENT = 16,
	// Threads that differ by this factor are worth a look of their own.
	NOTABLE_RATIO = 3
};

static const struct column_spec COLUMNS[] = {
	{"name", NULL, CELL_TEXT},
	{"depth", NULL, CELL_ID},
	{"calls", "Calls", CELL_COUNT},
	{"self_ns", "Total", CELL_DURATION},
	{"error_ns", NULL, CELL_DURATION},
	{"first_ns", NULL, CELL_DURATION},
	{"usual_ns", "Usually", CELL_DURATION},
	{"usual_error_ns", "±", CELL_DURATION},
	{NULL, "Waterfall", CELL_TEXT},
	{NULL, "Stage", CELL_TEXT},
};

// Sums over the stages.
struct averages {
	bool usual; // false where there are only first crossings
	uint64_t crossings, ns, events;
	struct stage_cost all;
	uint64_t first_ns;
};

static struct stage_cost counted(const struct averages *averages, const struct stage *stage)
{
	return averages->usual ? stage->usual : stage->all;
}

static struct averages averages_of(const struct crossing *crossing)
{
	const struct stage *root = crossing->stages.items;
	struct averages averages = {.usual = root->usual.calls > 0};
	averages.crossings = MAX(counted(&averages, root).calls, 1);
	VEC_EACH(stage, &crossing->stages) {
		averages.ns += counted(&averages, stage).ns;
		averages.events += counted(&averages, stage).events;
		averages.all.ns += stage->all.ns;
		averages.all.events += stage->all.events;
		averages.first_ns += stage->first.ns;
	}
	return averages;
}

static uint64_t each(const struct averages *averages, uint64_t total)
{
	return (total + averages->crossings / 2) / averages->crossings;
}

static char *draw_bar(uint64_t before_ns, uint64_t ns, uint64_t total_ns)
{
	double scale = BAR_WIDTH / (double)MAX(total_ns, 1);
	unsigned from = (unsigned)((double)before_ns * scale + 0.5);
	unsigned to = (unsigned)((double)(before_ns + ns) * scale + 0.5);
	byte_vec bar = {0};
	for (unsigned i = 0; i < BAR_WIDTH; i++) {
		const char *cell = "·";
		if (i >= from && i < to)
			cell = "█";
		else if (from == to && i == MIN(from, BAR_WIDTH - 1))
			cell = "|";
		bytes_append(&bar, cell, strlen(cell));
	}
	VEC_PUSH(&bar, 0);
	return (char *)bar.items;
}

static void print_stages(struct reading *reading, const struct crossing *crossing, const struct averages *averages)
{
	struct table table;
	uint64_t before_ns = 0;
	table_begin(&table, reading->format, &reading->json, "stages", COLUMNS, ARRAY_SIZE(COLUMNS));
	VEC_EACH(stage, &crossing->stages) {
		struct stage_cost cost = counted(averages, stage);
		const char *name = trace_function_name(reading->trace, stage->function);
		AUTO_FREE char *bar = draw_bar(before_ns, cost.ns, averages->ns);
		AUTO_FREE char *indented = must_format("%*s%s", (int)MIN(stage->depth, MAX_INDENT), "", name);
		before_ns += cost.ns;
		table_text(&table, name);
		table_number(&table, stage->depth);
		table_number(&table, stage->all.calls);
		table_number(&table, stage->all.ns);
		table_number(&table, calls_error_ns(reading->trace, &reading->filter, stage->all.events));
		table_number(&table, stage->first.ns);
		table_number(&table, each(averages, cost.ns));
		table_number(&table, each(averages, calls_error_ns(reading->trace, &reading->filter, cost.events)));
		table_text(&table, bar);
		table_text(&table, indented);
	}
	table_end(&table);
}

static uint32_t tid_of(const struct reading *reading, uint32_t thread)
{
	return reading->trace->threads.items[thread].tid;
}

static void print_text(struct reading *reading, const struct crossing *crossing)
{
	struct averages averages = averages_of(crossing);
	const struct stage *root = crossing->stages.items;
	fputs(crossing->to_go ? "C to Go: " : "Go to C: ", stdout);
	escape_print(stdout, crossing->name);
	if (crossing->thread != NO_INDEX)
		printf(" on thread %u", tid_of(reading, crossing->thread));
	printf(", %s, usually of %s ± %s\n", label_things(root->all.calls, "call").text,
	       label_duration(each(&averages, averages.ns)).text,
	       label_duration(each(&averages, calls_error_ns(reading->trace, &reading->filter, averages.events))).text);
	print_stages(reading, crossing, &averages);
	printf("In all %s", label_duration(averages.all.ns).text);
	if (root->first.calls)
		printf(", of which %s in each thread's first call", label_duration(averages.first_ns).text);
	puts(".");
	if (crossing->slowest != NO_INDEX && crossing->slowest_ns / NOTABLE_RATIO > crossing->fastest_ns)
		printf("A call takes %s on thread %u, but %s on thread %u; --by-thread shows why.\n",
		       label_duration(crossing->slowest_ns).text, tid_of(reading, crossing->slowest),
		       label_duration(crossing->fastest_ns).text, tid_of(reading, crossing->fastest));
	putchar('\n');
}

static void write_json(struct reading *reading, const struct crossing *crossing)
{
	struct json *json = &reading->json;
	struct averages averages = averages_of(crossing);
	json_open(json, NULL, '{');
	json_string(json, "direction", crossing->to_go ? "c-to-go" : "go-to-c");
	json_string(json, "function", crossing->name);
	json_optional(json, "tid", crossing->thread == NO_INDEX ? JSON_NULL : tid_of(reading, crossing->thread));
	json_number(json, "calls", crossing->stages.items->all.calls);
	json_number(json, "first_calls", crossing->stages.items->first.calls);
	json_number(json, "total_ns", averages.all.ns);
	json_number(json, "error_ns", calls_error_ns(reading->trace, &reading->filter, averages.all.events));
	json_number(json, "usual_ns", each(&averages, averages.ns));
	json_number(json, "usual_error_ns",
		    each(&averages, calls_error_ns(reading->trace, &reading->filter, averages.events)));
	print_stages(reading, crossing, &averages);
	json_close(json, '}');
}

void cgo_print(struct reading *reading, const struct crossings *crossings)
{
	uint64_t count = crossings->crossings.count;
	uint64_t shown = MIN(count, reading->limit);
	if (reading->format == OUTPUT_JSON) {
		json_open(&reading->json, "crossings", '[');
		for (uint64_t i = 0; i < shown; i++)
			write_json(reading, &crossings->crossings.items[i]);
		json_close(&reading->json, ']');
		return;
	}
	if (!count) {
		puts("No calls between Go and C.");
		return;
	}
	for (uint64_t i = 0; i < shown; i++)
		print_text(reading, &crossings->crossings.items[i]);
	reading_print_cut(shown, count, "total time");
	puts("The usual time leaves out first calls from C, and each stage's slowest hundredth.");
	reading_print_accuracy(reading);
}

static int run(const struct command *command, int argc, char **argv)
{
	bool by_thread = false;
	const struct option_spec options[] = {
		{0, "by-thread", NULL, "A waterfall for each thread", option_flag, &by_thread}, {0}};
	AUTO(reading_deinit) struct reading reading;
	struct error *error = reading_init(&reading, command, argc, argv, options, READ_FILTERS | READ_LIMIT);
	if (!error && !(reading.trace->start.features & RECORDED_CGO))
		error = error_create(
			"%s does not have the stages of cgo calls; record it again with 'weft record --cgo'",
			reading.trace->path);
	if (error)
		return conclude(error, EXIT_FAILURE);
	reading_begin(&reading, stdout);
	AUTO(crossings_deinit) struct crossings crossings;
	calls_walk(reading.trace, &reading.filter,
		   crossings_init(&crossings, reading.trace, &reading.filter, by_thread));
	cgo_print(&reading, &crossings);
	reading_end(&reading, &crossings.summary);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command cgo_command = {
	.name = "cgo",
	.summary = "Show what each stage of a cgo call costs",
	.usage = "weft cgo [OPTION...] [TRACE]",
	.example = "weft cgo --by-thread",
	.run = run,
};
