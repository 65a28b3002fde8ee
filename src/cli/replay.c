// The replay command.
#include <inttypes.h>

#include "base/units.h"
#include "cli/reading.h"
#include "model/cuts.h"
#include "model/hooks.h"
#include "model/timeline.h"
#include "present/escape.h"
#include "present/fields.h"

enum {
	MAX_INDENT = 60
};

struct whereabouts {
	uint32_t stack; // plus one
	uint64_t task_id;
};

struct replay {
	struct call_visitor visitor;
	struct reading *reading;
	uint64_t rows;
	uint64_t min_ns;     // if not 0, only the ends of calls that took so long are shown
	struct table *table; // unless the format is text

	// For text:
	char **names;                    // short and escaped, once needed
	struct call entered;             // held back: if it ends next, it gets one line
	char *held_arguments;            // its text, or NULL if none is held
	struct whereabouts *whereabouts; // of each thread
};

static bool take_row(struct replay *replay)
{
	replay->visitor.done = replay->rows >= replay->reading->limit || ferror(stdout);
	replay->rows++;
	return !replay->visitor.done;
}

// What is not known of a row is NULL, 0 or empty.
struct row {
	const char *type, *name;
	const struct call *call;
	bool is_exit;
	uint64_t lost_events;
	struct fields arguments, results;
};

static void add_fields(struct replay *replay, const struct fields *fields)
{
	if (replay->table->format == OUTPUT_JSON) {
		fields_json(&replay->reading->json, table_begin_value(replay->table), fields);
		table_end_value(replay->table);
		return;
	}
	AUTO_FREE char *text = fields_describe(fields);
	table_text(replay->table, text);
}

static void add_row(struct replay *replay, const struct row *row)
{
	if (!take_row(replay))
		return;
	struct table *table = replay->table;
	const struct trace *trace = replay->reading->trace;
	const struct call *call = row->call;
	uint64_t task_id = task_runtime_id(call->task);
	bool has_off_cpu = row->is_exit && (trace->start.features & RECORDED_SCHED);
	bool is_cut = cut_has_call(trace, call);
	table_number(table, call->time_ns);
	table_text(table, row->type);
	table_number(table, trace_pid_of(trace, call->thread));
	table_number(table, trace->threads.items[call->thread].tid);
	table_number(table, row->lost_events ? CELL_NULL : call->stack);
	table_number(table, row->lost_events ? CELL_NULL : call->depth);
	table_text(table, row->name);
	table_number(table, row->is_exit ? call->duration_ns : CELL_NULL);
	table_text(table, row->is_exit ? outcome_name(call->outcome) : NULL);
	table_number(table, row->lost_events ? row->lost_events : CELL_NULL);
	table_number(table, task_id ? task_id : CELL_NULL);
	table_number(table, row->is_exit ? call->parked_ns : CELL_NULL);
	table_number(table, has_off_cpu ? call->off_cpu_ns : CELL_NULL);
	add_fields(replay, &row->arguments);
	add_fields(replay, &row->results);
	table_number(table, is_cut);
	table_number(table, is_cut ? cut_start_ns(trace, call->id) : CELL_NULL);
	table_number(table, row->is_exit ? cut_call_whole_ns(trace, call) : CELL_NULL);
	table_number(table, row->is_exit ? call->elapsed_ns : CELL_NULL);
	bool is_of_call = !row->lost_events && strcmp(row->type, "probe") != 0;
	table_signed(table, is_of_call ? call->id : CELL_SIGNED_NULL);
}

static struct row row_of_call(struct trace *trace, const char *type, const struct call *call)
{
	return (struct row){
		.type = type,
		.name = trace_function_name(trace, call->function),
		.call = call,
		.arguments = fields_of_call(trace, PAYLOAD_OF_ENTRY, call),
	};
}

static uint32_t row_for_entry(struct call_visitor *visitor, const struct call *call)
{
	struct replay *replay = (struct replay *)visitor;
	if (replay->min_ns)
		return 0;
	struct row row = row_of_call(replay->reading->trace, call->inherited ? "inherit" : "enter", call);
	add_row(replay, &row);
	return 0;
}

static void row_for_exit(struct call_visitor *visitor, const struct call *call)
{
	struct replay *replay = (struct replay *)visitor;
	if (call->duration_ns < replay->min_ns)
		return;
	struct row row = row_of_call(replay->reading->trace, "exit", call);
	row.is_exit = true;
	row.results = fields_of_call(replay->reading->trace, PAYLOAD_OF_EXIT, call);
	add_row(replay, &row);
}

static void row_for_instant(struct call_visitor *visitor, const char *name, const struct call *instant)
{
	struct replay *replay = (struct replay *)visitor;
	if (replay->min_ns)
		return;
	struct fields arguments = fields_of_call(replay->reading->trace, PAYLOAD_OF_INSTANT, instant);
	add_row(replay, &(struct row){.type = "probe", .name = name, .call = instant, .arguments = arguments});
}

static void row_for_loss(struct call_visitor *visitor, uint32_t thread, uint64_t time_ns, uint64_t events)
{
	const struct call place = {.thread = thread, .time_ns = time_ns};
	add_row((struct replay *)visitor, &(struct row){.type = "lost", .call = &place, .lost_events = MAX(events, 1)});
}

static const char *name_of(struct replay *replay, uint32_t function)
{
	if (!replay->names[function]) {
		AUTO_FREE char *name = reading_short_name(replay->reading, function);
		replay->names[function] = escape_text(name, "");
	}
	return replay->names[function];
}

static void print_margin(const struct replay *replay, uint32_t thread, uint64_t time_ns, const char *duration)
{
	printf("%4" PRIu64 ".%09" PRIu64 " %8u %9s  ", time_ns / NS_PER_S, time_ns % NS_PER_S,
	       replay->reading->trace->threads.items[thread].tid, duration);
}

static void print_change_of_stack(struct replay *replay, const struct call *call)
{
	struct whereabouts *last = &replay->whereabouts[call->thread];
	uint64_t task_id = task_runtime_id(call->task);
	if (task_id && task_id != last->task_id) {
		print_margin(replay, call->thread, call->time_ns, "");
		printf("-- in %s %" PRIu64 "\n", task_terms()->noun, task_id);
	} else if (last->stack && last->stack != call->stack + 1) {
		print_margin(replay, call->thread, call->time_ns, "");
		printf("-- on stack %u\n", call->stack);
	}
	*last = (struct whereabouts){.stack = call->stack + 1, .task_id = task_id};
}

// In parentheses, or "". The caller frees it.
static char *describe_arguments(const struct replay *replay, const struct call *call, enum payload_role role)
{
	struct fields arguments = fields_of_call(replay->reading->trace, role, call);
	if (!arguments.count)
		return must_strdup("");
	AUTO_FREE char *list = fields_describe(&arguments);
	return must_format("(%s)", list);
}

static void print_results(const struct replay *replay, const struct call *call)
{
	struct fields results = fields_of_call(replay->reading->trace, PAYLOAD_OF_EXIT, call);
	if (!results.count || call->outcome > OUTCOME_ESTIMATED)
		return;
	AUTO_FREE char *list = fields_describe(&results);
	printf(" = %s", list);
}

static void print_cut(const struct trace *trace, const struct call *ending)
{
	uint64_t whole_ns = ending ? cut_call_whole_ns(trace, ending) : UINT64_MAX;
	if (whole_ns == UINT64_MAX)
		printf("  [cut]");
	else
		printf("  [cut from %s]", label_duration(whole_ns).text);
}

// `ending` is the call's end, if this line shows it.
static void print_line(struct replay *replay, const struct call *call, const struct call *ending, const char *before,
		       const char *after)
{
	if (!take_row(replay))
		return;
	print_change_of_stack(replay, call);
	struct label duration = ending ? label_duration(ending->duration_ns) : (struct label){""};
	print_margin(replay, call->thread, call->time_ns, duration.text);
	printf("%*s%s%s%s%s", 2 * (int)MIN(call->depth, MAX_INDENT), "", before, name_of(replay, call->function),
	       replay->held_arguments ? replay->held_arguments : "", after);
	if (ending)
		print_results(replay, ending);
	if (ending && ending->outcome != OUTCOME_RETURNED)
		printf("  [%s]", outcome_name(ending->outcome));
	if (ending && reading_notable_elapsed_ns(replay->reading, ending->elapsed_ns, ending->duration_ns) != CELL_NULL)
		printf("  [elapsed %s]", label_duration(ending->elapsed_ns).text);
	if (ending && ending->parked_ns)
		printf("  [parked %s]", label_duration(ending->parked_ns).text);
	if (ending && ending->off_cpu_ns)
		printf("  [off CPU %s]", label_duration(ending->off_cpu_ns).text);
	if (replay->min_ns)
		printf("  [id %" PRId64 "]", call->id);
	if (cut_has_call(replay->reading->trace, call))
		print_cut(replay->reading->trace, ending);
	puts(call->inherited ? "  [inherited]" : "");
}

// `ending` may be NULL, as above.
static void release_held(struct replay *replay, const struct call *ending)
{
	if (replay->held_arguments)
		print_line(replay, &replay->entered, ending, "", ending ? "" : " {");
	free(replay->held_arguments);
	replay->held_arguments = NULL;
}

static uint32_t line_for_entry(struct call_visitor *visitor, const struct call *call)
{
	struct replay *replay = (struct replay *)visitor;
	if (replay->min_ns)
		return 0;
	release_held(replay, NULL);
	replay->entered = *call;
	replay->held_arguments = describe_arguments(replay, call, PAYLOAD_OF_ENTRY);
	return 0;
}

static void line_for_exit(struct call_visitor *visitor, const struct call *call)
{
	struct replay *replay = (struct replay *)visitor;
	bool is_held =
		replay->held_arguments && replay->entered.stack == call->stack && replay->entered.depth == call->depth;
	release_held(replay, is_held ? call : NULL);
	if (!is_held)
		print_line(replay, call, call, "} ", "");
}

// It comes at the call's end, and has the time of its beginning.
static void line_for_slow_call(struct call_visitor *visitor, const struct call *call)
{
	struct replay *replay = (struct replay *)visitor;
	if (call->duration_ns < replay->min_ns)
		return;
	replay->entered = *call;
	replay->entered.time_ns = call->time_ns - MIN(call->elapsed_ns, call->time_ns);
	replay->held_arguments = describe_arguments(replay, call, PAYLOAD_OF_ENTRY);
	release_held(replay, call);
}

static void line_for_instant(struct call_visitor *visitor, const char *raw_name, const struct call *hit)
{
	struct replay *replay = (struct replay *)visitor;
	release_held(replay, NULL);
	if (replay->min_ns || !take_row(replay))
		return;
	AUTO_FREE char *name = escape_text(raw_name, "");
	AUTO_FREE char *arguments = describe_arguments(replay, hit, PAYLOAD_OF_INSTANT);
	print_change_of_stack(replay, hit);
	print_margin(replay, hit->thread, hit->time_ns, "");
	printf("%*s* %s%s\n", 2 * (int)MIN(hit->depth, MAX_INDENT), "", name, arguments);
}

static void line_for_loss(struct call_visitor *visitor, uint32_t thread, uint64_t time_ns, uint64_t events)
{
	struct replay *replay = (struct replay *)visitor;
	release_held(replay, NULL);
	if (!take_row(replay))
		return;
	print_margin(replay, thread, time_ns, "");
	printf("-- %s lost\n", label_things(events, "event").text);
}

static struct walk_summary print_lines(struct replay *replay)
{
	struct trace *trace = replay->reading->trace;
	AUTO(strings_deinit) string_vec names = {0};
	AUTO_FREE struct whereabouts *whereabouts = NEW_ARRAY(struct whereabouts, trace->threads.count);
	VEC_EXTEND_TO(&names, trace->functions.count);
	replay->names = names.items;
	replay->whereabouts = whereabouts;
	replay->visitor = (struct call_visitor){.enter = line_for_entry,
						.leave = replay->min_ns ? line_for_slow_call : line_for_exit,
						.lost = line_for_loss};

	printf("%14s %8s %9s  %s\n", "Seconds", "Thread", "Duration", "Function");
	struct walk_summary summary =
		timeline_walk(trace, &replay->reading->filter, &replay->visitor, line_for_instant);
	free(replay->held_arguments);
	reading_print_elapsed_legend(replay->reading);
	return summary;
}

static struct walk_summary print_rows(struct replay *replay)
{
	const struct column_spec columns[] = {
		{"time_ns", NULL, CELL_ID},
		{"type", NULL, CELL_TEXT},
		{"pid", NULL, CELL_ID},
		{"tid", NULL, CELL_ID},
		{"stack", NULL, CELL_ID},
		{"depth", NULL, CELL_ID},
		{"name", NULL, CELL_TEXT},
		{"duration_ns", NULL, CELL_ID},
		{"outcome", NULL, CELL_TEXT},
		{"lost", NULL, CELL_COUNT},
		{task_terms()->noun, NULL, CELL_ID},
		{"parked_ns", NULL, CELL_ID},
		{"off_cpu_ns", NULL, CELL_ID},
		{"args", NULL, CELL_TEXT},
		{"results", NULL, CELL_TEXT},
		{"cut", NULL, CELL_BOOL},
		{"whole_start_ns", NULL, CELL_ID},
		{"whole_ns", NULL, CELL_ID},
		{"elapsed_ns", NULL, CELL_ID},
		{"id", NULL, CELL_ID},
	};
	struct reading *reading = replay->reading;
	struct table table;
	replay->table = &table;
	replay->visitor = (struct call_visitor){.enter = row_for_entry, .leave = row_for_exit, .lost = row_for_loss};

	table_begin(&table, reading->format, &reading->json, "events", columns, ARRAY_SIZE(columns));
	struct walk_summary summary =
		timeline_walk(reading->trace, &reading->filter, &replay->visitor, row_for_instant);
	table_end(&table);
	replay->table = NULL;
	return summary;
}

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(reading_deinit) struct reading reading;
	struct replay replay = {.reading = &reading};
	const struct option_spec options[] = {
		{0, "min-duration", "TIME", "Only calls that took this long, as they end, with their ids",
		 option_duration, &replay.min_ns},
		{0},
	};
	struct error *error =
		reading_init(&reading, command, argc, argv, options, READ_FILTERS | READ_TABLE | READ_STACKS);
	if (error)
		return conclude(error, EXIT_FAILURE);
	reading_begin(&reading, stdout);
	struct walk_summary summary = reading.format == OUTPUT_TEXT ? print_lines(&replay) : print_rows(&replay);
	reading_end(&reading, &summary);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command replay_command = {
	.name = "replay",
	.summary = "Show calls in order of time",
	.usage = "weft replay [OPTION...] [TRACE]",
	.example = "weft replay --under parse --from 10ms --to 12ms",
	.run = run,
};
