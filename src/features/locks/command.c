#include "features/locks/command.h"
#include "features/locks/unwinders.h"

#include "base/units.h"
#include "cli/reading.h"
#include "features/locks/order.h"
#include "model/hooks.h"
#include "present/escape.h"
#include "present/stacks.h"

enum {

	DETAILED_LOCKS = 3,
	USUAL_STACKS = 3
};

static const struct column_spec COLUMNS[] = {
	{"name", NULL, CELL_TEXT},
	{"address", NULL, CELL_ADDRESS},
	{"pid", NULL, CELL_ID},
	{"acquisitions", "Taken", CELL_COUNT},
	{"contended", "Contended", CELL_COUNT},
	{"futex_waits", "Futex", CELL_COUNT},
	{"slept", "Slept", CELL_COUNT},
	{"failed", NULL, CELL_COUNT},
	{"wait_ns", "Waited", CELL_DURATION},
	{"wait_p50_ns", "p50", CELL_DURATION},
	{"wait_p99_ns", "p99", CELL_DURATION},
	{"wait_max_ns", NULL, CELL_DURATION},
	{"hold_ns", "Held", CELL_DURATION},
	{"hold_p50_ns", "p50", CELL_DURATION},
	{"hold_p99_ns", "p99", CELL_DURATION},
	{"hold_max_ns", NULL, CELL_DURATION},
	{"kind", "Kind", CELL_TEXT},
	{NULL, "Name", CELL_TEXT},
};

static const char *const ROLE_KEYS[ROLE_COUNT] = {"waiters", "holders", "wakers"};

struct page {
	struct reading *reading;
	const struct locks *locks;
	pattern_vec names;
};

static void add_spread(struct table *table, const struct spread *spread, bool known)
{
	table_number(table, known ? spread->total_ns : CELL_NULL);
	table_number(table, spread->count ? spread_percentile_ns(spread, 50) : CELL_NULL);
	table_number(table, spread->count ? spread_percentile_ns(spread, 99) : CELL_NULL);
	table_number(table, spread->count ? spread->max_ns : CELL_NULL);
}

static void write_stack(struct reading *reading, uint32_t stack)
{
	AUTO_FREE char *line = stack_line(reading->trace, reading->trace->frames.items, stack);
	stack_json(&reading->json, reading->trace, "stack", reading->trace->frames.items, stack);
	json_string(&reading->json, "where", line);
}

static void write_longest(struct reading *reading, const struct lock_turn *turn)
{
	struct json *json = &reading->json;
	json_open(json, "longest", '{');
	json_number(json, "tid", reading->trace->threads.items[turn->thread].tid);
	json_optional(json, task_terms()->noun, turn->task_id ? turn->task_id : JSON_NULL);
	json_number(json, "start_ns", turn->start_ns);
	json_number(json, "ns", turn->ns);
	json_close(json, '}');
}

static void write_tallies(const struct page *page, const struct lock_totals *totals)
{
	struct json *json = &page->reading->json;
	for (size_t role = 0, at = 0; role < ROLE_COUNT; role++) {
		json_open(json, ROLE_KEYS[role], '[');
		for (; at < totals->tally_count && page->locks->tallies.items[totals->first_tally + at].role == role;
		     at++) {
			const struct stack_tally *tally = &page->locks->tallies.items[totals->first_tally + at];
			json_open(json, NULL, '{');
			write_stack(page->reading, tally->stack);
			json_number(json, "count", tally->count);
			json_number(json, "ns", tally->ns);
			write_longest(page->reading, &tally->longest);
			json_close(json, '}');
		}
		json_close(json, ']');
	}
}

// A runtime's locks are inlined until they must wait, and never use a futex. A bare futex shows only its waits.
static void add_row(struct table *table, const struct page *page, const struct lock_totals *totals)
{
	const struct trace *trace = page->reading->trace;
	const struct trace_lock *lock = &trace_locks(trace)->items[totals->lock];
	bool counted = locks_see_taking(trace, lock->kind);
	bool of_runtime = !counted && !totals->futex_waits;
	AUTO_FREE char *name = lock_name(page->reading->trace, totals->lock);
	table_text(table, name);
	table_number(table, lock->address);
	table_number(table, trace->processes.items[lock->process].pid);
	table_number(table, counted ? totals->acquisitions : CELL_NULL);
	table_number(table, counted || of_runtime ? totals->contended : CELL_NULL);
	table_number(table, of_runtime ? CELL_NULL : totals->futex_waits);
	table_number(table, totals->unchecked ? CELL_NULL : totals->slept);
	table_number(table, counted ? totals->failed : CELL_NULL);
	add_spread(table, &totals->wait, true);
	add_spread(table, &totals->hold, counted && lock->kind <= LOCK_RWLOCK);
	table_text(table, lock_kind_name(lock->kind));
	if (table->format == OUTPUT_JSON)
		write_tallies(page, totals);
	table_text(table, name);
}

struct line {
	char *text;
	uint64_t count, ns;
};

// Stacks that differ only in the frames that a line leaves out are added up. Returns whether there were any.
static bool print_role(const struct page *page, const struct lock_totals *totals, enum lock_role role)
{
	static const char *const titles[ROLE_COUNT] = {"waited", "held", "woken"};
	AUTO_VEC VEC(struct line) lines = {0};
	for (size_t i = 0; i < totals->tally_count; i++) {
		const struct stack_tally *tally = &page->locks->tallies.items[totals->first_tally + i];
		if (tally->role != role)
			continue;
		struct trace *trace = page->reading->trace;
		AUTO_FREE char *text = stack_line(trace, trace->frames.items, tally->stack);
		size_t at = 0;
		while (at < lines.count && strcmp(lines.items[at].text, text) != 0)
			at++;
		if (at == lines.count && at >= USUAL_STACKS && !page->names.count)
			continue;
		if (at == lines.count)
			VEC_PUSH(&lines, (struct line){.text = must_strdup(text)});
		lines.items[at].count += tally->count;
		lines.items[at].ns += tally->ns;
	}
	VEC_EACH(line, &lines) {
		printf("  %-6s %8s %9s  %s\n", line == lines.items ? titles[role] : "", label_duration(line->ns).text,
		       label_count(line->count).text, line->text);
		free(line->text);
	}
	return lines.count > 0;
}

static void print_stacks(const struct page *page, const struct lock_totals *totals)
{
	AUTO_FREE char *name = lock_name(page->reading->trace, totals->lock);
	putchar('\n');
	escape_print(stdout, name);
	putchar('\n');
	print_role(page, totals, ROLE_WAITER);
	// A lock's wakers are its holders over again.
	if (!print_role(page, totals, ROLE_HOLDER))
		print_role(page, totals, ROLE_WAKER);
}

static void print_locks(struct page *page, bool idle)
{
	struct reading *reading = page->reading;
	AUTO_VEC VEC(const struct lock_totals *) chosen = {0};
	VEC_EACH(totals, &page->locks->totals) {
		AUTO_FREE char *name = page->names.count ? lock_name(reading->trace, totals->lock) : NULL;
		if (trace_lock_is_idle(reading->trace, totals->lock) == idle &&
		    (!name || patterns_match(&page->names, name)))
			VEC_PUSH(&chosen, totals);
	}
	bool text = reading->format == OUTPUT_TEXT;
	size_t shown = reading_rows(reading, chosen.count, USUAL_ROWS);
	if (text && idle && shown)
		puts("\nIdle waits, which are not contention:");
	if (text && !idle && !shown)
		puts(locks_see_taking(reading->trace, LOCK_MUTEX) ? "No locks were taken." : "No lock was waited for.");
	struct table table;
	table_begin(&table, reading->format, &reading->json, idle ? "idle" : "locks", COLUMNS, ARRAY_SIZE(COLUMNS));
	for (size_t i = 0; i < shown; i++)
		add_row(&table, page, chosen.items[i]);
	table_end(&table);
	if (text)
		reading_print_cut(shown, chosen.count, "time waited");
	size_t usual = idle ? 0 : MIN(shown, DETAILED_LOCKS);
	size_t detailed = page->names.count ? shown : usual;
	for (size_t i = 0; text && i < detailed; i++)
		if (chosen.items[i]->tally_count)
			print_stacks(page, chosen.items[i]);
}

static void write_edge(struct reading *reading, const struct order_edge *edge)
{
	AUTO_FREE char *held = lock_name(reading->trace, edge->held);
	AUTO_FREE char *taken = lock_name(reading->trace, edge->taken);
	json_open(&reading->json, NULL, '{');
	json_string(&reading->json, "held", held);
	json_string(&reading->json, "taken", taken);
	json_number(&reading->json, "count", edge->count);
	json_number(&reading->json, "tid", reading->trace->threads.items[edge->thread].tid);
	write_stack(reading, edge->stack);
	json_close(&reading->json, '}');
}

static void write_order(struct reading *reading, const struct locks *locks)
{
	struct json *json = &reading->json;
	json_open(json, "order_edges", '[');
	for (size_t i = 0; i < MIN(locks->edges.count, reading->limit); i++)
		write_edge(reading, &locks->edges.items[i]);
	// A cycle is no use without its edges.
	VEC_EACH(cycle, &locks->order_cycles)
		for (size_t i = 0; i < cycle->edges.count; i++)
			if (map_get(&locks->edge_by_key, edge_key(cycle->edges.items[i].held,
								  cycle->edges.items[i].taken)) >= reading->limit)
				write_edge(reading, &cycle->edges.items[i]);
	json_close(json, ']');
	json_open(json, "order_cycles", '[');
	VEC_EACH(cycle, &locks->order_cycles) {
		json_open(json, NULL, '[');
		VEC_EACH(edge, &cycle->edges) {
			AUTO_FREE char *name = lock_name(reading->trace, edge->held);
			json_string(json, NULL, name);
		}
		json_close(json, ']');
	}
	json_close(json, ']');
	json_open(json, "deadlocks", '[');
	VEC_EACH(cycle, &locks->deadlocks) {
		json_open(json, NULL, '[');
		VEC_EACH(edge, &cycle->edges)
			write_edge(reading, edge);
		json_close(json, ']');
	}
	json_close(json, ']');
}

static void print_cycles(const struct reading *reading, const cycle_vec *cycles, bool stuck)
{
	size_t shown = reading_rows(reading, cycles->count, USUAL_ROWS);
	for (size_t i = 0; i < shown; i++) {
		puts(stuck ? "\nDeadlock when the recording ended:"
			   : "\nThese locks are taken in a cycle, which can deadlock:");
		VEC_EACH(edge, &cycles->items[i].edges) {
			AUTO_FREE char *held = lock_name(reading->trace, edge->held);
			AUTO_FREE char *taken = lock_name(reading->trace, edge->taken);
			AUTO_FREE char *line = stack_line(reading->trace, reading->trace->frames.items, edge->stack);
			AUTO_FREE char *text =
				stuck ? must_format("thread %u holds %s and waits for %s",
						    reading->trace->threads.items[edge->thread].tid, held, taken)
				      : must_format("%s, then %s (%s)", held, taken,
						    label_things(edge->count, "time").text);
			fputs("  ", stdout);
			escape_print(stdout, text);
			printf("\n    %s\n", line);
		}
	}
	reading_print_cut(shown, cycles->count, "first use");
}

// `names` chooses locks, unless it is empty.
static void print_result(struct reading *reading, struct locks *locks, pattern_vec names)
{
	if (reading->format != OUTPUT_CSV)
		lock_order_confirm(locks, reading->trace);
	struct page page = {.reading = reading, .locks = locks, .names = names};
	print_locks(&page, false);
	if (reading->format != OUTPUT_CSV)
		print_locks(&page, true);
	bool only_waits = !locks_see_taking(reading->trace, LOCK_MUTEX);
	uint64_t unwinder_ns = unwinders_wait_ns(locks, reading->trace);
	if (reading->format == OUTPUT_JSON) {
		json_bool(&reading->json, "only_waits", only_waits);
		json_number(&reading->json, "unwinder_wait_ns", unwinder_ns);
		write_order(reading, locks);
	} else if (reading->format == OUTPUT_TEXT) {
		print_cycles(reading, &locks->order_cycles, false);
		print_cycles(reading, &locks->deadlocks, true);
		if (unwinder_ns)
			printf("\nThreads waited %s for locks inside a stack unwinder. libweft-unwind takes none: link "
			       "it, "
			       "or run the program with LD_PRELOAD=libweft-unwind.so.1. See 'man weft-unwind'.\n",
			       label_duration(unwinder_ns).text);
		if (only_waits)
			puts("\nUnder --budget only waits are recorded: acquisitions were not counted, and cycles and "
			     "deadlocks cannot be found. Record without it for those.");
	}
}

static void *begin_section(struct pass *pass)
{
	if (!lock_wait_source.is_in(pass->trace))
		return NULL;
	struct locks *locks = NEW(struct locks);
	pass_add(pass, locks_init(locks, pass->trace, pass->filter));
	return locks;
}

static void write_section(struct reading *reading, void *state)
{
	AUTO_FREE struct locks *locks = state;
	json_open(&reading->json, "locks", '{');
	print_result(reading, locks, (pattern_vec){0});
	json_close(&reading->json, '}');
	locks_deinit(locks);
}

static int run(const struct command *command, int argc, char **argv)
{
	AUTO(patterns_deinit) pattern_vec names = {0};
	const struct option_spec options[] = {
		{0, "lock", "GLOB", "Only the locks with this name, with all their stacks", option_pattern, &names},
		{0}};
	AUTO(reading_deinit) struct reading reading;
	struct error *error =
		reading_init(&reading, command, argc, argv, options, READ_FILTERS | READ_TABLE | READ_NO_FUNCTIONS);
	if (!error && !(reading.trace->start.features & RECORDED_LOCKS))
		error = error_create("%s does not have locks; record it again with 'weft record --locks'",
				     reading.trace->path);
	if (error)
		return conclude(error, EXIT_FAILURE);
	reading_begin(&reading, stdout);
	AUTO(locks_deinit) struct locks locks;
	calls_walk(reading.trace, &reading.filter, locks_init(&locks, reading.trace, &reading.filter));
	print_result(&reading, &locks, names);
	say_misses(&names, "--lock", "lock");
	reading_end(&reading, &locks.summary);
	return conclude(NULL, EXIT_FAILURE);
}

static const struct command LOCKS_COMMAND = {
	.name = "locks",
	.summary = "Show locks, who waited for them and who held them",
	.usage = "weft locks [OPTION...] [TRACE]",
	.example = "weft locks --lock 'cache_*'",
	.run = run,
};

const struct command_hooks locks_command_hooks = {
	.commands = (const struct command *const[]){&LOCKS_COMMAND, NULL},
	.listed_after = "diff",
	.begin_section = begin_section,
	.write_section = write_section,
};
