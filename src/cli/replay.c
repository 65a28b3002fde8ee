#include <inttypes.h>

#include "base/units.h"
#include "cli/reading.h"
#include "features/values/text.h"
#include "model/cuts.h"
#include "model/timeline.h"
#include "present/escape.h"

enum {
	MAX_INDENT = 60
};

static const struct column_spec COLUMNS[] = {
	{"time_ns", NULL, CELL_ID},    {"type", NULL, CELL_TEXT},         {"pid", NULL, CELL_ID},
	{"tid", NULL, CELL_ID},        {"stack", NULL, CELL_ID},          {"depth", NULL, CELL_ID},
	{"name", NULL, CELL_TEXT},     {"duration_ns", NULL, CELL_ID},    {"outcome", NULL, CELL_TEXT},
	{"lost", NULL, CELL_COUNT},    {"goroutine", NULL, CELL_ID},      {"parked_ns", NULL, CELL_ID},
	{"off_cpu_ns", NULL, CELL_ID}, {"args", NULL, CELL_TEXT},         {"results", NULL, CELL_TEXT},
	{"cut", NULL, CELL_BOOL},      {"whole_start_ns", NULL, CELL_ID}, {"whole_ns", NULL, CELL_ID},
};

struct whereabouts {
	uint32_t stack; // plus one
	uint64_t task_id;
};

struct replay {
	struct call_visitor visitor;
	struct reading *reading;
	struct table table;
	uint64_t rows;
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

static void add_values(struct replay *replay, struct captured captured, enum parameter_role role, uint32_t owner)
{
	const struct trace *trace = replay->reading->trace;
	struct trace_range parameters = trace_parameters_of(trace, role, owner);
	if (replay->table.format == OUTPUT_JSON) {
		values_json(&replay->reading->json, table_begin_value(&replay->table), trace, captured, parameters);
		table_end_value(&replay->table);
		return;
	}
	AUTO_FREE char *text = values_describe(trace, captured, parameters);
	table_text(&replay->table, text);
}

static void add_row(struct replay *replay, const char *type, const struct call *call, uint64_t lost)
{
	if (!take_row(replay))
		return;
	struct trace *trace = replay->reading->trace;
	const struct trace_thread *thread = &trace->threads.items[call->thread];
	bool is_exit = !strcmp(type, "exit");
	bool is_marker = !strcmp(type, "probe");
	table_number(&replay->table, call->time_ns);
	table_text(&replay->table, type);
	table_number(&replay->table, trace_pid_of(trace, call->thread));
	table_number(&replay->table, thread->tid);
	table_number(&replay->table, lost ? CELL_NULL : call->stack);
	table_number(&replay->table, lost ? CELL_NULL : call->depth);
	table_text(&replay->table, lost        ? NULL
				   : is_marker ? trace->markers.items[call->function]
					       : trace_function_name(trace, call->function));
	table_number(&replay->table, is_exit ? call->duration_ns : CELL_NULL);
	table_text(&replay->table, is_exit ? outcome_name(call->outcome) : NULL);
	table_number(&replay->table, lost ? lost : CELL_NULL);
	table_number(&replay->table, call->task_id ? call->task_id : CELL_NULL);
	table_number(&replay->table, is_exit ? call->parked_ns : CELL_NULL);
	table_number(&replay->table,
		     is_exit && (trace->start.features & RECORDED_SCHED) ? call->off_cpu_ns : CELL_NULL);
	add_values(replay, call_arguments(call->values), is_marker ? ROLE_PROBE_ARGUMENT : ROLE_ARGUMENT,
		   lost ? NO_INDEX : call->function);
	add_values(replay, call_results(call->values), ROLE_RESULT, is_exit ? call->function : NO_INDEX);
	bool is_cut = cut_has_call(trace, call);
	table_number(&replay->table, is_cut);
	table_number(&replay->table, is_cut ? cut_start_ns(trace, call->id) : CELL_NULL);
	table_number(&replay->table, is_exit ? cut_call_whole_ns(trace, call) : CELL_NULL);
}

static uint32_t row_for_entry(struct call_visitor *visitor, const struct call *call)
{
	add_row((struct replay *)visitor, call->inherited ? "inherit" : "enter", call, 0);
	return 0;
}

static void row_for_exit(struct call_visitor *visitor, const struct call *call)
{
	add_row((struct replay *)visitor, "exit", call, 0);
}

static void row_for_marker(struct call_visitor *visitor, const struct call *hit)
{
	add_row((struct replay *)visitor, "probe", hit, 0);
}

static void row_for_loss(struct call_visitor *visitor, uint32_t thread, uint64_t time_ns, uint64_t events)
{
	add_row((struct replay *)visitor, "lost", &(struct call){.thread = thread, .time_ns = time_ns}, MAX(events, 1));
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
	bool new_goroutine = call->task_id && call->task_id != last->task_id;
	if (new_goroutine || (last->stack && last->stack != call->stack + 1)) {
		print_margin(replay, call->thread, call->time_ns, "");
		if (new_goroutine)
			printf("-- in goroutine %" PRIu64 "\n", call->task_id);
		else
			printf("-- on stack %u\n", call->stack);
	}
	*last = (struct whereabouts){call->stack + 1, call->task_id};
}

// In parentheses, or "". The caller frees it.
static char *describe_arguments(const struct replay *replay, const struct call *call, enum parameter_role role)
{
	struct trace_range parameters = trace_parameters_of(replay->reading->trace, role, call->function);
	AUTO_FREE char *list = values_describe(replay->reading->trace, call_arguments(call->values), parameters);
	return parameters.count ? must_format("(%s)", list) : must_strdup("");
}

static void print_results(const struct replay *replay, const struct call *call)
{
	struct trace_range parameters = trace_parameters_of(replay->reading->trace, ROLE_RESULT, call->function);
	if (!parameters.count || call->outcome > OUTCOME_ESTIMATED)
		return;
	AUTO_FREE char *list = values_describe(replay->reading->trace, call_results(call->values), parameters);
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
	if (ending && ending->parked_ns)
		printf("  [parked %s]", label_duration(ending->parked_ns).text);
	if (ending && ending->off_cpu_ns)
		printf("  [off CPU %s]", label_duration(ending->off_cpu_ns).text);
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
	release_held(replay, NULL);
	replay->entered = *call;
	replay->held_arguments = describe_arguments(replay, call, ROLE_ARGUMENT);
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

static void line_for_marker(struct call_visitor *visitor, const struct call *hit)
{
	struct replay *replay = (struct replay *)visitor;
	release_held(replay, NULL);
	if (!take_row(replay))
		return;
	AUTO_FREE char *name = escape_text(replay->reading->trace->markers.items[hit->function], "");
	AUTO_FREE char *arguments = describe_arguments(replay, hit, ROLE_PROBE_ARGUMENT);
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

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(reading_deinit) struct reading reading;
	struct error *error =
		reading_init(&reading, command, argc, argv, NULL, READ_FILTERS | READ_TABLE | READ_STACKS);
	if (error)
		return conclude(error, EXIT_FAILURE);
	bool text = reading.format == OUTPUT_TEXT;
	AUTO(strings_deinit) string_vec names = {0};
	AUTO_FREE struct whereabouts *whereabouts = NEW_ARRAY(struct whereabouts, reading.trace->threads.count);
	VEC_EXTEND_TO(&names, reading.trace->functions.count);
	struct replay replay = {
		.visitor = {.enter = row_for_entry, .leave = row_for_exit, .lost = row_for_loss},
		.reading = &reading,
		.names = names.items,
		.whereabouts = whereabouts,
	};
	reading_begin(&reading, stdout);
	if (text) {
		replay.visitor =
			(struct call_visitor){.enter = line_for_entry, .leave = line_for_exit, .lost = line_for_loss};
		printf("%14s %8s %9s  %s\n", "Seconds", "Thread", "Duration", "Function");
	} else {
		table_begin(&replay.table, reading.format, &reading.json, "events", COLUMNS, ARRAY_SIZE(COLUMNS));
	}
	struct walk_summary summary =
		timeline_walk(reading.trace, &reading.filter, &replay.visitor, text ? line_for_marker : row_for_marker);
	free(replay.held_arguments);
	if (!text)
		table_end(&replay.table);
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
