#include "features/sched/command.h"

#include "base/units.h"
#include "cli/reading.h"
#include "features/locks/records.h"
#include "features/sched/sleeps.h"
#include "present/stacks.h"

static const struct column_spec CAUSE_COLUMNS[] = {
	{"ns", "Off CPU", CELL_DURATION},
	{"count", "Times", CELL_COUNT},
	{"runqueue_ns", "In queue", CELL_DURATION},
	{"cause", "Cause", CELL_TEXT},
};

static const struct column_spec COLUMNS[] = {
	{"ns", "Off CPU", CELL_DURATION}, {"count", "Times", CELL_COUNT},
	{"max_ns", "Max", CELL_DURATION}, {"runqueue_ns", "In queue", CELL_DURATION},
	{"cause", "Cause", CELL_TEXT},    {"syscall", NULL, CELL_TEXT},
	{"lock", NULL, CELL_TEXT},        {"waker_tid", NULL, CELL_ID},
	{"waker", NULL, CELL_TEXT},       {NULL, "On", CELL_TEXT},
	{NULL, "Woken by", CELL_TEXT},    {"where", "Stack", CELL_TEXT},
};

struct cause_total {
	uint64_t count, ns, queued_ns;
	bool has_queued;
};

static void print_causes(struct reading *reading, const struct sleeps *sleeps)
{
	struct cause_total totals[WAIT_CAUSE_COUNT] = {0};
	VEC_EACH(row, &sleeps->rows) {
		struct cause_total *total = &totals[row->key.cause];
		total->count += row->count;
		total->ns += row->ns;
		// A sleep that had not ended has no time in the queue, which leaves the others' known.
		if (row->queued_ns != UINT64_MAX) {
			total->queued_ns += row->queued_ns;
			total->has_queued = true;
		}
	}
	struct table table;
	table_begin(&table, reading->format, &reading->json, "causes", CAUSE_COLUMNS, ARRAY_SIZE(CAUSE_COLUMNS));
	for (enum wait_cause cause = 0; cause < WAIT_CAUSE_COUNT; cause++) {
		const struct cause_total *total = &totals[cause];
		if (!total->count)
			continue;
		table_number(&table, total->ns);
		table_number(&table, total->count);
		table_number(&table, total->has_queued ? total->queued_ns : CELL_NULL);
		table_text(&table, wait_cause_name(cause));
	}
	table_end(&table);
}

static const char *waker_name(const struct trace *trace, const struct sleep_key *key)
{
	if (key->waker_tid == NO_INDEX)
		return NULL;
	if (!key->waker_tid)
		return "an interrupt";
	if (key->waker_name != NO_INDEX)
		return trace->texts.items[key->waker_name];
	VEC_EACH(thread, &trace->threads)
		if (thread->tid == key->waker_tid)
			return thread->name;
	return "";
}

static void add_row(struct table *table, struct reading *reading, const struct sleeps *sleeps,
		    const struct sleep_row *row)
{
	const struct sleep_key *key = &row->key;
	const char *call = key->call == NO_INDEX ? NULL : reading->trace->texts.items[key->call];
	const char *waker = waker_name(reading->trace, key);
	bool by_thread = key->waker_tid && key->waker_tid != NO_INDEX;
	AUTO_FREE char *lock = key->lock == NO_INDEX ? NULL : lock_name(reading->trace, key->lock);
	AUTO_FREE char *described = by_thread ? must_format("%u %s", key->waker_tid, waker) : NULL;
	AUTO_FREE char *line = stack_line(reading->trace, sleeps->frames.items, key->stack);
	table_number(table, row->ns);
	table_number(table, row->count);
	table_number(table, row->max_ns);
	table_number(table, row->queued_ns);
	table_text(table, wait_cause_name(key->cause));
	table_text(table, call);
	table_text(table, lock);
	table_number(table, by_thread ? key->waker_tid : CELL_NULL);
	table_text(table, waker);
	if (table->format == OUTPUT_JSON) {
		stack_json(&reading->json, reading->trace, "stack", sleeps->frames.items, key->stack);
		stack_json(&reading->json, reading->trace, "waker_stack", sleeps->frames.items, key->waker_stack);
	}
	table_text(table, lock ? lock : call);
	table_text(table, described ? described : waker);
	table_text(table, line);
}

static void print_source(const struct trace *trace)
{
	static const char *const gaps[KERNEL_KIND_COUNT] = {
		[KERNEL_NONE] = "Without the kernel's events, a sleep is the whole of a system call that slept, and "
				"preemption is not seen; 'weft doctor' says how to get them.",
		[KERNEL_PERF] = "perf does not say when a sleep ended, or who ended it, so time in the queue is known "
				"only after preemption, and wakers only for futexes."};
	if (gaps[trace->start.kernel])
		puts(gaps[trace->start.kernel]);
}

static void print_omissions(const struct reading *reading, const struct sleeps *sleeps)
{
	if (sleeps->stackless.count)
		printf("To keep within the budget, %s off the CPU (%s) had no stack taken.\n",
		       label_things(sleeps->stackless.count, "time").text, label_duration(sleeps->stackless.ns).text);
	if (sleeps->unchecked.count)
		printf("To keep within the budget, weft did not check whether %s slept. That is %s, which is not "
		       "in the tables.\n",
		       label_things(sleeps->unchecked.count, "system call").text,
		       label_duration(sleeps->unchecked.ns).text);
	const struct trace_start *start = &reading->trace->start;
	if (!(start->features & RECORDED_ONLY_WAITS))
		return;
	if (start->kernel == KERNEL_NONE)
		puts("Under --budget, a long call that was only preempted may be taken for a sleep.");
	if (reading->filter.under.count)
		puts("Under --budget some sleeps have no stack, and --under finds those only within traced calls.");
}

static void write_total(struct json *json, const char *key, struct call_total total)
{
	json_open(json, key, '{');
	json_number(json, "count", total.count);
	json_number(json, "ns", total.ns);
	json_close(json, '}');
}

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(reading_deinit) struct reading reading;
	struct error *error = reading_init(&reading, command, argc, argv, NULL, READ_FILTERS | READ_TABLE);
	if (!error && !(reading.trace->start.features & RECORDED_SCHED))
		error = error_create("%s does not have time off the CPU; record it again with 'weft record --sched'",
				     reading.trace->path);
	if (error)
		return conclude(error, EXIT_FAILURE);
	// --under goes by unwound stacks too, so its function need not have been traced.
	reading.flags |= READ_NO_FUNCTIONS;
	if (reading.filter.only.count || reading.filter.never.count)
		say("in sched, -F and -N change only the stacks outside system calls; choose with --under");
	AUTO(sleeps_deinit) struct sleeps sleeps;
	calls_walk(reading.trace, &reading.filter, sleeps_init(&sleeps, reading.trace));
	reading_begin(&reading, stdout);
	if (reading.format != OUTPUT_CSV)
		print_causes(&reading, &sleeps);
	const char *none =
		filter_hides_calls(&reading.filter) ? "No time off the CPU matches." : "No thread left the CPU.";
	if (reading.format == OUTPUT_TEXT)
		puts(sleeps.rows.count ? "" : none);
	uint64_t shown = MIN(sleeps.rows.count, reading_row_limit(&reading));
	struct table table;
	table_begin(&table, reading.format, &reading.json, "sleeps", COLUMNS, ARRAY_SIZE(COLUMNS));
	for (size_t i = 0; i < shown; i++)
		add_row(&table, &reading, &sleeps, &sleeps.rows.items[i]);
	table_end(&table);
	if (reading.format == OUTPUT_TEXT) {
		reading_print_cut(shown, sleeps.rows.count, "time");
		print_source(reading.trace);
		print_omissions(&reading, &sleeps);
	} else if (reading.format == OUTPUT_JSON) {
		json_string(&reading.json, "kernel", KERNEL_NAMES[reading.trace->start.kernel]);
		json_number(&reading.json, "misaligned", sleeps.outside_calls);
		write_total(&reading.json, "without_stack", sleeps.stackless);
		write_total(&reading.json, "unchecked", sleeps.unchecked);
	}
	reading_end(&reading, &sleeps.summary);
	return conclude(NULL, EXIT_FAILURE);
}

static const struct command SCHED_COMMAND = {
	.name = "sched",
	.summary = "Show time off the CPU, by stack, cause and waker",
	.usage = "weft sched [OPTION...] [TRACE]",
	.example = "weft sched --thread 'worker*'",
	.run = run,
};

const struct command_hooks sched_command_hooks = {
	.commands = (const struct command *const[]){&SCHED_COMMAND, NULL},
	.listed_after = "locks",
};
