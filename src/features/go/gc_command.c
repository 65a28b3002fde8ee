#include "features/go/gc_command.h"

#include "base/units.h"
#include "present/identity.h"

static const struct column_spec CYCLE_COLUMNS[] = {
	{"number", "Cycle", CELL_ID},
	{"pid", NULL, CELL_ID},
	{"start_ns", "At", CELL_DURATION},
	{"sweep_termination_ns", "Pause", CELL_DURATION},
	{"mark_ns", "Mark", CELL_DURATION},
	{"mark_termination_ns", "Pause", CELL_DURATION},
	{"sweep_ns", "Sweep", CELL_DURATION},
	{"pause_ns", NULL, CELL_DURATION},
	{"stopping_ns", "Stopping", CELL_DURATION},
	{"suspend_ns", "Suspending", CELL_DURATION},
	{"scan_ns", "Stacks", CELL_DURATION},
	{"assists", "Assists", CELL_COUNT},
	{"assist_ns", "Assisting", CELL_DURATION},
	{"runtime", NULL, CELL_ID},
};

static const struct column_spec PAUSE_COLUMNS[] = {
	{"pid", NULL, CELL_ID},
	{"start_ns", NULL, CELL_DURATION},
	{"duration_ns", NULL, CELL_DURATION},
	{"stopping_ns", NULL, CELL_DURATION},
	{"goroutine", NULL, CELL_ID},
};

static const struct column_spec SUSPECT_COLUMNS[] = {
	{NULL, "Id", CELL_ID},         {NULL, "Suspending", CELL_DURATION}, {NULL, "Longest", CELL_DURATION},
	{NULL, "Signals", CELL_COUNT}, {NULL, "Scans", CELL_COUNT},         {NULL, "Scanning", CELL_DURATION},
	{NULL, "Frames", CELL_COUNT},  {NULL, "Assisting", CELL_DURATION},  {NULL, "Function", CELL_TEXT},
	{NULL, "Labels", CELL_TEXT},   {NULL, "Held up in", CELL_TEXT},
};

static const struct column_spec SUSPENSION_COLUMNS[] = {
	{"start_ns", "At", CELL_DURATION},
	{"ns", "Suspending", CELL_DURATION},
	{"signals", "Signals", CELL_COUNT},
};

static const struct column_spec SCAN_COLUMNS[] = {
	{"start_ns", "At", CELL_DURATION},
	{"ns", "Scanning", CELL_DURATION},
	{"frames", "Frames", CELL_COUNT},
};

static const struct column_spec OBSTACLE_COLUMNS[] = {
	{"ns", "Held up", CELL_DURATION},
	{"self_ns", "Self", CELL_DURATION},
	{"name", "In", CELL_TEXT},
	{"called_from", "Called from", CELL_TEXT},
};

static uint64_t span_between(uint64_t from_ns, uint64_t to_ns)
{
	return from_ns == NOT_SEEN || to_ns == NOT_SEEN ? CELL_NULL : to_ns - MIN(from_ns, to_ns);
}

static uint64_t pause_ns_of(const struct cycle *cycle)
{
	return cycle->pauses[0].duration_ns + cycle->pauses[1].duration_ns;
}

static int compare_pauses(const void *a, const void *b, void *cycles)
{
	return COMPARE(pause_ns_of((struct cycle *)cycles + *(const uint32_t *)b),
		       pause_ns_of((struct cycle *)cycles + *(const uint32_t *)a));
}

static void add_cycle(struct table *table, const struct reading *reading, const struct cycle *cycle)
{
	const struct pause *pauses = cycle->pauses;
	table_number(table, cycle->number);
	table_number(table, reading->trace->processes.items[cycle->process].pid);
	table_number(table, cycle->start_ns);
	table_number(table, span_between(pauses[0].start_ns, pause_end_ns(&pauses[0])));
	table_number(table, span_between(pause_end_ns(&pauses[0]), pauses[1].start_ns));
	table_number(table, span_between(pauses[1].start_ns, pause_end_ns(&pauses[1])));
	table_number(table, span_between(pause_end_ns(&pauses[1]), cycle->swept_ns));
	table_number(table, pause_ns_of(cycle));
	table_number(table, pauses[0].stopping_ns + pauses[1].stopping_ns);
	table_number(table, cycle->suspend_ns);
	table_number(table, cycle->scan_ns);
	table_number(table, cycle->assists);
	table_number(table, cycle->assist_ns);
	table_number(table, cycle->runtime);
}

// When some must be left out, those with the longest pauses stay.
static void print_cycles(struct reading *reading, const struct collector *collector)
{
	AUTO_VEC index_vec order = {0};
	for (uint32_t i = 0; i < collector->cycles.count; i++)
		VEC_PUSH(&order, i);
	uint64_t shown = reading_rows(reading, order.count, USUAL_ROWS);
	if (shown < order.count)
		qsort_r(order.items, order.count, sizeof(uint32_t), compare_pauses, collector->cycles.items);
	struct table table;
	table_begin(&table, reading->format, &reading->json, "cycles", CYCLE_COLUMNS, ARRAY_SIZE(CYCLE_COLUMNS));
	for (uint64_t i = 0; i < shown; i++)
		add_cycle(&table, reading, &collector->cycles.items[order.items[i]]);
	table_end(&table);
	if (reading->format == OUTPUT_TEXT)
		reading_print_cut(shown, order.count, "time paused");
}

static void print_other_pauses(struct reading *reading, const struct collector *collector)
{
	uint64_t total_ns = 0;
	uint64_t longest_ns = 0;
	struct table table;
	table_begin(&table, reading->format, &reading->json, "other_pauses", PAUSE_COLUMNS, ARRAY_SIZE(PAUSE_COLUMNS));
	VEC_EACH(pause, &collector->other_pauses) {
		total_ns += pause->duration_ns;
		longest_ns = MAX(longest_ns, pause->duration_ns);
		table_number(&table, reading->trace->processes.items[pause->process].pid);
		table_number(&table, pause->start_ns);
		table_number(&table, pause->duration_ns);
		table_number(&table, pause->stopping_ns);
		table_number(&table, pause->task_id ? pause->task_id : CELL_NULL);
	}
	table_end(&table);
	if (reading->format == OUTPUT_TEXT && collector->other_pauses.count)
		printf("Other pauses of the whole program: %s, for %s in all and %s at most.\n",
		       label_count(collector->other_pauses.count).text, label_duration(total_ns).text,
		       label_duration(longest_ns).text);
}

static const char *obstacle_name(const struct reading *reading, const struct obstacle *obstacle)
{
	return obstacle->function == NO_INDEX ? "(outside any function)"
					      : identity_function_name(reading->trace, obstacle->function);
}

// One stray signal in a caller's own code puts that caller first, with all of its callees' time. A callee that took
// longer than the caller's own code is then the better answer.
static const struct obstacle *find_worst_obstacle(const struct suspect *suspect)
{
	const struct obstacle *first = suspect->obstacles.items;
	VEC_EACH(callee, &suspect->obstacles)
		if (callee->caller != NO_INDEX && callee->caller == first->function && callee->ns > first->self_ns)
			return callee;
	return first;
}

static char *describe_obstacles(const struct reading *reading, const struct suspect *suspect)
{
	if (!suspect->obstacles.count)
		return must_strdup("");
	const struct obstacle *worst = find_worst_obstacle(suspect);
	double share = 100.0 * (double)worst->ns / (double)MAX(suspect->suspend_ns, worst->ns);
	const char *caller = identity_function_name(reading->trace, worst->caller);
	return must_format("%s (%.0f%%)%s%s", obstacle_name(reading, worst), share, caller ? " from " : "",
			   caller ? caller : "");
}

static void add_suspect(struct table *table, const struct reading *reading, const struct suspect *suspect)
{
	AUTO_FREE char *labels = identity_labels(&suspect->who);
	AUTO_FREE char *obstacles = describe_obstacles(reading, suspect);
	table_number(table, suspect->who.id);
	table_number(table, suspect->suspend_ns);
	table_number(table, suspect->longest_ns);
	table_number(table, suspect->signals);
	table_number(table, suspect->scans.count);
	table_number(table, suspect->scan_ns);
	table_number(table, suspect->frames);
	table_number(table, suspect->assists ? suspect->assist_ns : CELL_NULL);
	table_text(table, identity_start(reading->trace, &suspect->who));
	table_text(table, labels);
	table_text(table, obstacles);
}

static void begin_list(struct table *table, struct reading *reading, const char *key, const struct column_spec *columns,
		       size_t column_count, size_t rows)
{
	if (reading->format == OUTPUT_TEXT && rows)
		putchar('\n');
	table_begin(table, reading->format, &reading->json, key, columns, column_count);
}

static void print_lists(struct reading *reading, const struct suspect *suspect)
{
	struct table table;
	begin_list(&table, reading, "blocked_in", OBSTACLE_COLUMNS, ARRAY_SIZE(OBSTACLE_COLUMNS),
		   suspect->obstacles.count);
	VEC_EACH(obstacle, &suspect->obstacles) {
		table_number(&table, obstacle->ns);
		table_number(&table, obstacle->self_ns);
		table_text(&table, obstacle_name(reading, obstacle));
		table_text(&table, identity_function_name(reading->trace, obstacle->caller));
	}
	table_end(&table);
	begin_list(&table, reading, "waits", SUSPENSION_COLUMNS, ARRAY_SIZE(SUSPENSION_COLUMNS),
		   suspect->suspensions.count);
	for (size_t i = 0; i < MIN(suspect->suspensions.count, reading->limit); i++) {
		const struct suspension *suspension = &suspect->suspensions.items[i];
		table_number(&table, suspension->start_ns);
		table_number(&table, suspension->ns);
		table_number(&table, suspension->signals);
	}
	table_end(&table);
	begin_list(&table, reading, "scans", SCAN_COLUMNS, ARRAY_SIZE(SCAN_COLUMNS), suspect->scans.count);
	for (size_t i = 0; i < MIN(suspect->scans.count, reading->limit); i++) {
		const struct stack_scan *scan = &suspect->scans.items[i];
		table_number(&table, scan->start_ns);
		table_number(&table, scan->ns);
		table_number(&table, scan->frames);
	}
	table_end(&table);
}

static void write_suspect(struct reading *reading, const struct suspect *suspect)
{
	struct json *json = &reading->json;
	json_open(json, NULL, '{');
	identity_json(&reading->json, reading->trace, &suspect->who);
	json_number(json, "suspensions", suspect->suspensions.count);
	json_number(json, "suspend_ns", suspect->suspend_ns);
	json_number(json, "longest_suspend_ns", suspect->longest_ns);
	json_number(json, "scan_ns", suspect->scan_ns);
	json_number(json, "signals", suspect->signals);
	json_number(json, "assists", suspect->assists);
	json_number(json, "assist_ns", suspect->assist_ns);
	AUTO_FREE char *obstacles = describe_obstacles(reading, suspect);
	json_string(json, "held_up_in", *obstacles ? obstacles : NULL);
	print_lists(reading, suspect);
	json_close(json, '}');
}

static void print_suspects(struct reading *reading, const struct collector *collector)
{
	AUTO_VEC VEC(const struct suspect *) chosen = {0};
	VEC_EACH(suspect, &collector->suspects)
		if (suspect->who.shown)
			VEC_PUSH(&chosen, suspect);
	uint64_t shown = reading_rows(reading, chosen.count, USUAL_ROWS);
	if (reading->format == OUTPUT_JSON) {
		json_open(&reading->json, "goroutines", '[');
		for (uint64_t i = 0; i < shown; i++)
			write_suspect(reading, chosen.items[i]);
		json_close(&reading->json, ']');
		return;
	}
	struct table table;
	begin_list(&table, reading, NULL, SUSPECT_COLUMNS, ARRAY_SIZE(SUSPECT_COLUMNS), shown);
	for (uint64_t i = 0; i < shown; i++)
		add_suspect(&table, reading, chosen.items[i]);
	table_end(&table);
	reading_print_cut(shown, chosen.count, "time to suspend");
	if (chosen.count == 1)
		print_lists(reading, chosen.items[0]);
	else if (chosen.count)
		puts("\n--goroutine ID shows each of one goroutine's suspensions and scans.");
}

void gc_print(struct reading *reading, const struct collector *collector)
{
	if (!collector->cycles.count)
		reading_say_none(reading, "collections", collector->has_other_cycles);
	if (reading->format == OUTPUT_JSON)
		json_number(&reading->json, "cycle_count", collector->cycles.count);
	print_cycles(reading, collector);
	print_other_pauses(reading, collector);
	print_suspects(reading, collector);
}

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(reading_deinit) struct reading reading;
	struct error *error =
		reading_init(&reading, command, argc, argv, NULL,
			     READ_FILTERS | READ_LIMIT | READ_NO_FUNCTIONS | READ_NO_UNDER | READ_NO_THREADS);
	if (error)
		return conclude(error, EXIT_FAILURE);
	reading_begin(&reading, stdout);
	AUTO(collector_deinit) struct collector collector;
	calls_walk(reading.trace, &reading.filter, collector_init(&collector, reading.trace));
	gc_print(&reading, &collector);
	reading_end(&reading, &collector.summary);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command gc_command = {
	.name = "gc",
	.summary = "Show Go's collections, and what held them up",
	.usage = "weft gc [OPTION...] [TRACE]",
	.example = "weft gc --goroutine main.worker",
	.run = run,
};
