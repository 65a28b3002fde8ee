#include <inttypes.h>

#include "features/go/goroutines_command.h"

#include "base/units.h"
#include "cli/reading.h"
#include "present/escape.h"
#include "present/identity.h"

enum {
	DETAIL_ROWS = 20
};

static const struct column_spec COLUMNS[] = {
	{"id", "Id", CELL_ID},
	{"goroutines", "Count", CELL_COUNT},
	{"running_ns", "Running", CELL_DURATION},
	{"runnable_ns", "Runnable", CELL_DURATION},
	{"blocked_ns", "Blocked", CELL_DURATION},
	{"blocked_on", "Mostly on", CELL_TEXT},
	{"function", "Function", CELL_TEXT},
	{"labels", "Labels", CELL_TEXT},
	{"created_by", "Created by", CELL_TEXT},
};

static const struct column_spec WAIT_COLUMNS[] = {
	{NULL, "Blocked", CELL_DURATION},
	{NULL, "Times", CELL_COUNT},
	{NULL, "On", CELL_TEXT},
	{NULL, "Woken by", CELL_TEXT},
};

typedef VEC(struct block_total) wait_vec;

// One goroutine, or all that have the same start function.
struct group {
	const struct life *first;
	uint64_t count, running_ns, runnable_ns, blocked_ns;
	wait_vec reasons; // the longest first
	bool mixed_labels, mixed_creators;
};

typedef VEC(struct group) group_vec;

static int compare_waits(const void *left, const void *right)
{
	const struct block_total *a = left;
	const struct block_total *b = right;
	return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->reason, b->reason);
}

static void add_reasons(wait_vec *reasons, const struct lives *lives, const struct life *life)
{
	for (uint32_t at = life->first_wait; at != NO_INDEX; at = lives->waits.items[at].next) {
		const struct block_total *wait = &lives->waits.items[at];
		size_t i = 0;
		while (i < reasons->count && reasons->items[i].reason != wait->reason)
			i++;
		if (i == reasons->count)
			VEC_PUSH(reasons, (struct block_total){.reason = wait->reason});
		reasons->items[i].count += wait->count;
		reasons->items[i].ns += wait->ns;
	}
}

static void add_member(struct group *group, const struct lives *lives, const struct life *life)
{
	const struct identity *first = &group->first->who;
	group->count++;
	group->running_ns += life->running_ns;
	// On an unknown release of Go the two cannot be told apart.
	group->runnable_ns = lives->has_states ? group->runnable_ns + life->runnable_ns : CELL_NULL;
	group->blocked_ns = lives->has_states ? group->blocked_ns + life->blocked_ns : CELL_NULL;
	group->mixed_creators |= life->who.creator != first->creator;
	group->mixed_labels |=
		life->who.labels.count != first->labels.count ||
		(first->labels.count && memcmp(life->who.labels.items, first->labels.items, first->labels.count) != 0);
	add_reasons(&group->reasons, lives, life);
}

static int compare_groups(const void *left, const void *right)
{
	const struct group *a = left;
	const struct group *b = right;
	return a->running_ns != b->running_ns ? COMPARE(b->running_ns, a->running_ns) : COMPARE(a->first, b->first);
}

static void groups_init(group_vec *groups, const struct lives *lives, bool each)
{
	AUTO(map_deinit) struct map group_by_start = {0};
	*groups = (group_vec){0};
	VEC_EACH(life, &lives->lives) {
		if (!life->who.shown)
			continue;
		uint64_t key = (uint64_t)life->who.is_borrower << 32 | life->who.function;
		uint32_t index = each ? NO_INDEX : map_get(&group_by_start, key);
		if (index == NO_INDEX) {
			index = (uint32_t)groups->count;
			map_put(&group_by_start, key, index);
			VEC_PUSH(groups, (struct group){.first = life});
		}
		add_member(&groups->items[index], lives, life);
	}
	VEC_EACH(group, groups)
		VEC_SORT(&group->reasons, compare_waits);
	VEC_SORT(groups, compare_groups);
}

static void groups_deinit(group_vec *groups)
{
	VEC_EACH(group, groups)
		VEC_FREE(&group->reasons);
	VEC_FREE(groups);
}

static void print_table(struct reading *reading, const group_vec *groups, bool each)
{
	struct table table;
	uint64_t limit = reading_row_limit(reading);
	table_begin(&table, reading->format, NULL, NULL, COLUMNS, ARRAY_SIZE(COLUMNS));
	for (size_t i = 0; i < MIN(groups->count, limit); i++) {
		const struct group *group = &groups->items[i];
		const struct identity *who = &group->first->who;
		AUTO_FREE char *labels = identity_labels(who);
		table_number(&table, group->count == 1 ? who->id : CELL_NULL);
		table_number(&table, each && reading->format == OUTPUT_TEXT ? CELL_NULL : group->count);
		table_number(&table, group->running_ns);
		table_number(&table, group->runnable_ns);
		table_number(&table, group->blocked_ns);
		table_text(&table, group->reasons.count
					   ? block_reason_name(reading->trace, group->reasons.items[0].reason)
					   : NULL);
		table_text(&table, identity_start(reading->trace, who));
		table_text(&table, group->mixed_labels ? "(various)" : labels);
		table_text(&table,
			   group->mixed_creators ? "(various)" : identity_function_name(reading->trace, who->creator));
	}
	table_end(&table);
	if (reading->format != OUTPUT_TEXT)
		return;
	putchar('\n');
	reading_print_cut(MIN(groups->count, limit), groups->count, "running time");
	printf("%s--goroutine ID shows one in detail.\n", each ? "" : "--each lists them singly, and ");
}

static void waits_init(wait_vec *waits, const struct lives *lives, const struct life *life)
{
	*waits = (wait_vec){0};
	for (uint32_t at = life->first_wait; at != NO_INDEX; at = lives->waits.items[at].next)
		VEC_PUSH(waits, lives->waits.items[at]);
	VEC_SORT(waits, compare_waits);
}

static void print_waits(struct reading *reading, const struct lives *lives, const struct life *life)
{
	AUTO_VEC wait_vec waits;
	waits_init(&waits, lives, life);
	size_t shown = reading_rows(reading, waits.count, DETAIL_ROWS);
	struct table table;
	table_begin(&table, OUTPUT_TEXT, NULL, NULL, WAIT_COLUMNS, ARRAY_SIZE(WAIT_COLUMNS));
	for (size_t i = 0; i < shown; i++) {
		const struct block_total *wait = &waits.items[i];
		AUTO_FREE char *waker =
			wait->waker == NO_INDEX
				? NULL
				: identity_describe(reading->trace, &lives->lives.items[wait->waker].who);
		table_number(&table, wait->ns);
		table_number(&table, wait->count);
		table_text(&table, block_reason_name(reading->trace, wait->reason));
		const char *nobody = wait->woken ? "the scheduler, for a timer, the network or the collector" : NULL;
		table_text(&table, waker ? waker : nobody);
	}
	if (shown)
		putchar('\n');
	table_end(&table);
	reading_print_cut(shown, waits.count, "time");
}

static void print_detail(struct reading *reading, const struct lives *lives, const struct life *life)
{
	AUTO_FREE char *name = identity_describe(reading->trace, &life->who);
	printf("%s\n  Created   %s%s", name, life->start_ns == UINT64_MAX ? "earlier" : "at ",
	       life->start_ns == UINT64_MAX ? "" : label_duration(life->start_ns).text);
	if (life->who.creator != NO_INDEX) {
		fputs(" by ", stdout);
		escape_print(stdout, identity_function_name(reading->trace, life->who.creator));
	}
	if (life->parent_id)
		printf(" in goroutine %" PRIu64, life->parent_id);
	if (life->end_ns != UINT64_MAX)
		printf("\n  Ended     at %s", label_duration(life->end_ns).text);
	printf("\n  Running   %s, in %s\n", label_duration(life->running_ns).text,
	       label_things(life->runs, "turn").text);
	if (lives->has_states)
		printf("  Runnable  %s, at most %s at once\n  Blocked   %s\n", label_duration(life->runnable_ns).text,
		       label_duration(life->longest_runnable_ns).text, label_duration(life->blocked_ns).text);
	print_waits(reading, lives, life);
}

static void write_times(struct reading *reading, const struct group *group)
{
	struct json *json = &reading->json;
	json_number(json, "running_ns", group->running_ns);
	json_optional(json, "runnable_ns", group->runnable_ns);
	json_optional(json, "blocked_ns", group->blocked_ns);
	json_open(json, "blocked", '[');
	VEC_EACH(reason, &group->reasons) {
		json_open(json, NULL, '{');
		json_string(json, "reason", block_reason_name(reading->trace, reason->reason));
		json_number(json, "count", reason->count);
		json_number(json, "ns", reason->ns);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void write_wakers(struct reading *reading, const struct lives *lives, const struct life *life)
{
	struct json *json = &reading->json;
	AUTO_VEC wait_vec waits;
	waits_init(&waits, lives, life);
	json_open(json, "woken_by", '[');
	VEC_EACH(wait, &waits) {
		const struct identity *waker = wait->waker == NO_INDEX ? NULL : &lives->lives.items[wait->waker].who;
		if (!wait->woken)
			continue;
		json_open(json, NULL, '{');
		json_optional(json, "id", waker ? waker->id : JSON_NULL);
		json_string(json, "function", waker ? identity_function_name(reading->trace, waker->function) : NULL);
		json_string(json, "reason", block_reason_name(reading->trace, wait->reason));
		json_number(json, "count", wait->count);
		json_number(json, "ns", wait->ns);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static void write_json(struct reading *reading, const struct lives *lives, const group_vec *singles,
		       const group_vec *groups)
{
	struct json *json = &reading->json;
	json_open(json, "goroutines", '[');
	for (size_t i = 0; i < MIN(singles->count, reading->limit); i++) {
		const struct group *single = &singles->items[i];
		const struct life *life = single->first;
		json_open(json, NULL, '{');
		identity_json(&reading->json, reading->trace, &life->who);
		json_optional(json, "parent_id", life->parent_id ? life->parent_id : JSON_NULL);
		json_optional(json, "start_ns", life->start_ns);
		json_optional(json, "end_ns", life->end_ns);
		json_number(json, "runs", life->runs);
		write_times(reading, single);
		write_wakers(reading, lives, life);
		json_close(json, '}');
	}
	json_close(json, ']');
	json_open(json, "groups", '[');
	for (size_t i = 0; i < MIN(groups->count, reading->limit); i++) {
		const struct group *group = &groups->items[i];
		json_open(json, NULL, '{');
		json_string(json, "function",
			    group->first->who.is_borrower
				    ? NULL
				    : identity_function_name(reading->trace, group->first->who.function));
		json_number(json, "goroutines", group->count);
		write_times(reading, group);
		json_close(json, '}');
	}
	json_close(json, ']');
}

static int run(const struct command *command, int argc, char **argv)
{
	bool each = false;
	const struct option_spec options[] = {
		{0, "each", NULL, "A row for each goroutine, not for each start function", option_flag, &each}, {0}};
	AUTO(reading_deinit) struct reading reading;
	struct error *error = reading_init(&reading, command, argc, argv, options,
					   READ_FILTERS | READ_TABLE | READ_NO_FUNCTIONS | READ_NO_UNDER);
	if (error)
		return conclude(error, EXIT_FAILURE);
	AUTO(lives_deinit) struct lives lives;
	AUTO(groups_deinit) group_vec groups, singles = {0};
	calls_walk(reading.trace, &reading.filter, lives_init(&lives, reading.trace, &reading.filter));
	groups_init(&groups, &lives, false);
	if (each || reading.format == OUTPUT_JSON)
		groups_init(&singles, &lives, true);
	reading_begin(&reading, stdout);
	if (reading.format == OUTPUT_JSON)
		write_json(&reading, &lives, &singles, &groups);
	else if (reading.format == OUTPUT_TEXT && !groups.count)
		reading_say_none(&reading, "goroutines", lives.lives.count > 0);
	else if (reading.format == OUTPUT_TEXT && groups.count == 1 && groups.items->count == 1)
		print_detail(&reading, &lives, groups.items->first);
	else
		print_table(&reading, each ? &singles : &groups, each);
	reading_end(&reading, &lives.summary);
	return conclude(NULL, EXIT_FAILURE);
}

const struct command goroutines_command = {
	.name = "goroutines",
	.summary = "Show how goroutines spent their time",
	.usage = "weft goroutines [OPTION...] [TRACE]",
	.example = "weft goroutines --goroutine 17",
	.run = run,
};
