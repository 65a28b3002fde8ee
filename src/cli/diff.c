// The diff command.
#include "cli/diff.h"

#include <ctype.h>
#include <math.h>

#include "analysis/profile.h"
#include "base/demangle.h"
#include "base/units.h"
#include "cli/reading.h"
#include "index/index.h"
#include "present/estimate.h"

enum measure {
	BY_TOTAL,
	BY_SELF,
	BY_MEAN,
	BY_P50,
	BY_P99,
	BY_CALLS,
	BY_CPU,
};

static const char *const MEASURES[] = {"total", "self", "mean", "p50", "p99", "calls", "cpu", NULL};

enum side {
	OLD,
	NEW,
	SIDE_COUNT,
};

// The functions of one name.
struct pair {
	char *name;
	struct function_totals totals[SIDE_COUNT];
	uint8_t demoted[SIDE_COUNT];
	bool is_present[SIDE_COUNT], lacks_count[SIDE_COUNT];
	bool is_inlined;                 // some of them are, in either trace
	struct cpu_time cpu[SIDE_COUNT]; // its own; CELL_NULL for a trace without samples
	uint64_t values[SIDE_COUNT];     // by the chosen measure
	bool is_within_error, regressed;
};

struct comparison {
	struct reading readings[SIDE_COUNT];
	struct filter *filter; // of both
	struct walk_summary summaries[SIDE_COUNT];
	uint64_t periods_ns[SIDE_COUNT]; // of their samples
	VEC(struct pair) pairs;
	struct map pair_by_hash;
	enum measure measure;
	bool timed;
};

static void comparison_deinit(struct comparison *comparison)
{
	VEC_EACH(pair, &comparison->pairs) {
		free(pair->name);
		totals_deinit(&pair->totals[OLD]);
		totals_deinit(&pair->totals[NEW]);
	}
	VEC_FREE(&comparison->pairs);
	map_deinit(&comparison->pair_by_hash);
}

static void comparison_close(struct comparison *comparison)
{
	comparison_deinit(comparison);
	reading_deinit(&comparison->readings[OLD]);
	trace_destroy(comparison->readings[NEW].trace);
}

// Without what compilers add to the copies that they make of a function, which changes from one build to the next.
static char *stable_name(const char *symbol)
{
	static const char *const suffixes[] = {".isra.", ".constprop.", ".lto_priv.",
					       ".llvm.", ".part.",      ".specialized."};
	AUTO_FREE char *bare = must_strdup(symbol);
	bool is_part = strstr(bare, ".part.");
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		char *suffix = strstr(bare, suffixes[i]);
		if (suffix && isdigit((uint8_t)suffix[strlen(suffixes[i])]))
			*suffix = 0;
	}
	// A part runs inside its function, whose time it would double.
	AUTO_FREE char *name = demangle_name(bare);
	return must_format("%s%s", name, is_part && strcmp(bare, symbol) != 0 ? ".part" : "");
}

static uint64_t add_errors(uint64_t a, uint64_t b)
{
	return (uint64_t)hypot((double)a, (double)b);
}

static void add_cpu(struct cpu_time *sum, struct cpu_time time)
{
	sum->ns += time.ns;
	sum->error_ns = add_errors(sum->error_ns, time.error_ns);
}

static void add_side(struct comparison *comparison, enum side side)
{
	struct trace *trace = comparison->readings[side].trace;
	AUTO(profile_deinit) struct profile profile;
	index_find_profile(trace, comparison->filter, &profile);
	comparison->summaries[side] = profile.summary;
	comparison->periods_ns[side] = cpu_summary_period_ns(&profile.cpu, trace);
	VEC_EACH(row, &profile.rows) {
		if (comparison->measure != BY_CPU && totals_are_only_sampled(row))
			continue;
		const struct trace_function *function = &trace->functions.items[row->function];
		char *name = stable_name(function->symbols);
		uint64_t hash = hash_string(name);
		// An offset means the same only in the same build.
		if (trace_function_is_nameless(trace, row->function))
			hash += hash_string(trace->modules.items[function->module].build_id);
		uint32_t index = map_get(&comparison->pair_by_hash, hash);
		if (index == NO_INDEX) {
			index = (uint32_t)comparison->pairs.count;
			map_put(&comparison->pair_by_hash, hash, index);
			VEC_PUSH(&comparison->pairs,
				 (struct pair){
					 .name = must_strdup(name),
					 .totals = {TOTALS_OF_NOTHING(0, 0), TOTALS_OF_NOTHING(0, 0)},
				 });
		}
		free(name);
		struct pair *pair = &comparison->pairs.items[index];
		totals_add(&pair->totals[side], row);
		pair->demoted[side] = MAX(pair->demoted[side], function->demoted);
		pair->is_present[side] = true;
		pair->is_inlined |= trace_is_inlined(trace, row->function);
		bool has_timed_copies = trace_is_inlined(trace, row->function) && totals_calls(row);
		pair->lacks_count[side] |= !has_timed_copies && !profile_count_is_whole(&profile, row);
		if (row->cpu)
			add_cpu(&pair->cpu[side], row->cpu->best_self);
	}
}

// A function that no sample found may still have had some time.
static void fill_in_cpu(struct comparison *comparison, enum side side)
{
	bool has_samples = trace_has_samples(comparison->readings[side].trace);
	VEC_EACH(pair, &comparison->pairs) {
		if (!has_samples)
			pair->cpu[side] = (struct cpu_time){.ns = CELL_NULL, .error_ns = CELL_NULL};
		else if (!pair->is_present[side])
			pair->cpu[side] = tally_time(&(struct tally){0}, comparison->periods_ns[side]);
	}
}

static uint64_t calls_of(const struct pair *pair, enum side side)
{
	return totals_calls(&pair->totals[side]) + pair->totals[side].counted;
}

// CELL_NULL for what is unknown, or only partly known.
static uint64_t value_of(const struct comparison *comparison, const struct pair *pair, enum side side,
			 enum measure measure)
{
	const struct function_totals *totals = &pair->totals[side];
	uint64_t timed = totals_calls(totals);
	if (measure == BY_CPU)
		return pair->cpu[side].ns;
	// What had no probes in one run need not have had any in the other.
	bool may_be_unseen = !pair->is_present[side] && totals_are_only_sampled(&pair->totals[!side]);
	if (measure == BY_CALLS)
		return pair->lacks_count[side] || may_be_unseen ? CELL_NULL : calls_of(pair, side);
	bool times_are_whole = comparison->timed && !pair->demoted[side] && !pair->lacks_count[side] && !may_be_unseen;
	if (!times_are_whole || (!timed && measure > BY_SELF))
		return CELL_NULL;
	switch (measure) {
	case BY_TOTAL:
		return totals->total_ns;
	case BY_SELF:
		return totals->self_ns;
	case BY_MEAN:
		return totals->total_ns / timed;
	default:
		return totals_percentile_ns(totals, measure == BY_P50 ? 50 : 99);
	}
}

static bool is_comparable(const struct pair *pair)
{
	return pair->values[OLD] != CELL_NULL && pair->values[NEW] != CELL_NULL;
}

static int64_t change_of(const struct pair *pair)
{
	return is_comparable(pair) ? (int64_t)(pair->values[NEW] - pair->values[OLD]) : 0;
}

// NAN if there was nothing to grow from.
static double percent_of(const struct pair *pair)
{
	return is_comparable(pair) && pair->values[OLD] ? 100 * (double)change_of(pair) / (double)pair->values[OLD]
							: NAN;
}

static uint64_t weight_of(const struct comparison *comparison, const struct pair *pair, enum measure measure)
{
	if (comparison->measure == BY_CALLS)
		return calls_of(pair, NEW);
	if (comparison->measure == BY_CPU)
		return pair->cpu[NEW].ns;
	return measure == BY_SELF ? pair->totals[NEW].self_ns : pair->totals[NEW].total_ns;
}

// Of the change. Only CPU times have one that counts here.
static uint64_t error_of(const struct comparison *comparison, const struct pair *pair)
{
	return comparison->measure == BY_CPU ? add_errors(pair->cpu[OLD].error_ns, pair->cpu[NEW].error_ns) : 0;
}

// Returns how many have regressed.
static size_t judge(struct comparison *comparison, double limit, double min_percent)
{
	double whole = 0;
	size_t regressions = 0;
	VEC_EACH(pair, &comparison->pairs)
		whole += (double)weight_of(comparison, pair, BY_SELF);
	VEC_EACH(pair, &comparison->pairs) {
		for (enum side side = OLD; side < SIDE_COUNT; side++)
			pair->values[side] = value_of(comparison, pair, side, comparison->measure);
		uint64_t error = error_of(comparison, pair);
		double least_percent = percent_of(pair) - 100 * (double)error / (double)MAX(pair->values[OLD], 1);
		bool matters = (double)weight_of(comparison, pair, comparison->measure) >= whole * min_percent / 100;
		pair->is_within_error = comparison->measure == BY_CPU && (uint64_t)llabs(change_of(pair)) <= error;
		pair->regressed = least_percent > limit && matters;
		regressions += pair->regressed;
	}
	return regressions;
}

static int compare_pairs(const void *left, const void *right)
{
	const struct pair *a = left;
	const struct pair *b = right;
	if (a->regressed != b->regressed)
		return COMPARE(b->regressed, a->regressed);
	if (a->is_within_error != b->is_within_error)
		return COMPARE(a->is_within_error, b->is_within_error);
	int by_change = COMPARE(llabs(change_of(b)), llabs(change_of(a)));
	return by_change ? by_change : strcmp(a->name, b->name);
}

static const struct column_spec COLUMNS[] = {
	{"name", NULL, CELL_TEXT},
	{"status", NULL, CELL_TEXT},
	{"old_total_ns", NULL, CELL_ID},
	{"new_total_ns", NULL, CELL_ID},
	{"old_self_ns", NULL, CELL_ID},
	{"new_self_ns", NULL, CELL_ID},
	{"old_mean_ns", NULL, CELL_ID},
	{"new_mean_ns", NULL, CELL_ID},
	{"old_p50_ns", NULL, CELL_ID},
	{"new_p50_ns", NULL, CELL_ID},
	{"old_p99_ns", NULL, CELL_ID},
	{"new_p99_ns", NULL, CELL_ID},
	{"old_calls", "Old calls", CELL_COUNT},
	{"new_calls", "New calls", CELL_COUNT},
	{NULL, "Old", CELL_DURATION},
	{NULL, "New", CELL_DURATION},
	{NULL, "±", CELL_DURATION},
	{"change_percent", "Change", CELL_PERCENT},
	{"regressed", NULL, CELL_BOOL},
	{"old_cpu_self_ns", NULL, CELL_ID},
	{"new_cpu_self_ns", NULL, CELL_ID},
	{"old_cpu_error_ns", NULL, CELL_ID},
	{"new_cpu_error_ns", NULL, CELL_ID},
	{"significant", NULL, CELL_BOOL},
	{"inlined", NULL, CELL_BOOL},
	{NULL, "Function", CELL_TEXT},
	{NULL, "Note", CELL_TEXT},
};

static bool ran_in(const struct pair *pair, enum side side)
{
	const struct function_cpu *cpu = pair->totals[side].cpu;
	return calls_of(pair, side) || (cpu && cpu->total.count);
}

static const char *status_of(const struct pair *pair)
{
	if (!ran_in(pair, OLD))
		return "added";
	return ran_in(pair, NEW) ? "both" : "removed";
}

static const char *note_on(const struct comparison *comparison, const struct pair *pair)
{
	if (pair->regressed)
		return "regressed";
	if (pair->is_within_error)
		return "within the error";
	if (comparison->measure != BY_CPU && (pair->demoted[OLD] || pair->demoted[NEW]))
		return "demoted";
	if (comparison->measure != BY_CPU && pair->is_inlined && ran_in(pair, OLD) && ran_in(pair, NEW))
		return "estimated";
	return ran_in(pair, OLD) && ran_in(pair, NEW) ? "" : status_of(pair);
}

static void add_row(struct table *table, const struct comparison *comparison, const struct pair *pair)
{
	bool is_by_cpu = comparison->measure == BY_CPU;
	AUTO_FREE char *brief = demangle_shorten(pair->name);
	AUTO_FREE char *short_name = must_format("%s%s", brief, pair->is_inlined ? INLINED_MARK : "");
	table_text(table, pair->name);
	table_text(table, status_of(pair));
	for (enum measure measure = 0; measure <= BY_CALLS; measure++)
		for (enum side side = OLD; side < SIDE_COUNT; side++)
			table_number(table, value_of(comparison, pair, side, measure));
	for (enum side side = OLD; side < SIDE_COUNT; side++) {
		if (is_by_cpu)
			table_text(table, label_about_duration(pair->values[side]).text);
		else
			table_number(table, comparison->measure == BY_CALLS ? CELL_NULL : pair->values[side]);
	}
	table_number(table, is_by_cpu ? error_of(comparison, pair) : CELL_NULL);
	table_percent(table, percent_of(pair));
	table_number(table, pair->regressed);
	table_number(table, pair->cpu[OLD].ns);
	table_number(table, pair->cpu[NEW].ns);
	table_number(table, pair->cpu[OLD].error_ns);
	table_number(table, pair->cpu[NEW].error_ns);
	table_number(table, is_by_cpu ? !pair->is_within_error : CELL_NULL);
	table_number(table, pair->is_inlined);
	table_text(table, short_name);
	table_text(table, note_on(comparison, pair));
}

static void print(struct comparison *comparison)
{
	struct reading *reading = &comparison->readings[OLD];
	uint64_t shown = MIN(reading_row_limit(reading), comparison->pairs.count);
	struct table table;
	VEC_SORT(&comparison->pairs, compare_pairs);
	reading_begin(reading, stdout);
	if (reading->format == OUTPUT_JSON)
		json_string(&reading->json, "by", MEASURES[comparison->measure]);
	table_begin(&table, reading->format, &reading->json, "functions", COLUMNS, ARRAY_SIZE(COLUMNS));
	for (size_t i = 0; i < shown; i++)
		add_row(&table, comparison, &comparison->pairs.items[i]);
	table_end(&table);
	if (reading->format == OUTPUT_TEXT) {
		AUTO_FREE char *order = must_format("change in %s", MEASURES[comparison->measure]);
		reading_print_cut(shown, comparison->pairs.count, order);
		if (comparison->measure == BY_CPU)
			puts("These are estimates of each function's own CPU time. ± is the error of the change, 19 "
			     "times in 20.");
	}
	reading_end_both(reading, &comparison->summaries[OLD], &comparison->readings[NEW], &comparison->summaries[NEW]);
}

// `wanted` is an enum measure, or negative for the one that suits the traces.
static void compare(struct comparison *comparison, int wanted)
{
	bool sampled = true;
	comparison->timed = true;
	for (enum side side = OLD; side < SIDE_COUNT; side++) {
		const struct trace *trace = comparison->readings[side].trace;
		comparison->timed &= !(trace->start.features & RECORDED_COUNTS);
		sampled &= trace_has_samples(trace);
	}
	if (wanted >= 0)
		comparison->measure = (enum measure)wanted;
	else if (sampled)
		comparison->measure = BY_CPU;
	else
		comparison->measure = comparison->timed ? BY_TOTAL : BY_CALLS;
	for (enum side side = OLD; side < SIDE_COUNT; side++)
		add_side(comparison, side);
	for (enum side side = OLD; side < SIDE_COUNT; side++)
		fill_in_cpu(comparison, side);
}

static struct error *open_sides(struct comparison *comparison, const struct command *command, char **paths, int wanted)
{
	bool needs_times = wanted >= 0 && wanted < BY_CALLS;
	for (enum side side = OLD; side < SIDE_COUNT; side++) {
		struct reading *reading = &comparison->readings[side];
		TRY(reading_open(reading, command, 1, paths + side, needs_times ? READ_STACKS : READ_SAMPLES));
		if (wanted == BY_CPU)
			TRY(trace_require_samples(reading->trace));
	}
	return NULL;
}

struct error *diff_write_for_page(struct reading *reading, const char *old_path, struct json *json, string_vec *caveats)
{
	enum {
		MOST_ROWS = 20000
	};
	AUTO(comparison_deinit)
	struct comparison comparison = {.readings = {*reading, *reading}, .filter = &reading->filter};
	struct reading *old = &comparison.readings[OLD];
	TRY(reading_open_trace(old, old_path));
	compare(&comparison, -1);
	judge(&comparison, INFINITY, 0);
	VEC_SORT(&comparison.pairs, compare_pairs);

	struct table table;
	json_open(json, "comparison", '{');
	json_string(json, "old", old_path);
	json_string(json, "by", MEASURES[comparison.measure]);
	table_begin(&table, OUTPUT_JSON, json, "functions", COLUMNS, ARRAY_SIZE(COLUMNS));
	for (size_t i = 0; i < MIN(comparison.pairs.count, MOST_ROWS); i++)
		add_row(&table, &comparison, &comparison.pairs.items[i]);
	table_end(&table);
	json_close(json, '}');
	AUTO(strings_deinit) string_vec old_caveats = reading_caveats(old, &comparison.summaries[OLD]);
	VEC_EACH(caveat, &old_caveats)
		VEC_PUSH(caveats, must_format("in the earlier trace, %s", *caveat));
	trace_destroy(old->trace);
	return NULL;
}

static int run(const struct command *command, int argc, char **argv)
{
	int measure = -1;
	double limit = INFINITY;
	double min_percent = 1;
	const struct option_spec options[] = {
		OPTION_CHOICE(0, "by", "MEASURE", "What to compare", &measure, MEASURES),
		{0, "fail-above", "PERCENT", "Exit with 3 if a function has grown by more", option_growth, &limit},
		{0, "min-percent", "P", "Only a function with this share of the new run can fail it; 1 by default",
		 option_growth, &min_percent},
		{0},
	};
	AUTO(comparison_close) struct comparison comparison = {0};
	struct reading *readings = comparison.readings;
	comparison.filter = &readings[OLD].filter;
	int first =
		reading_parse(&readings[OLD], command, argc, argv, options, READ_FILTERS | READ_TABLE | READ_SAMPLES);
	if (argc - first != SIDE_COUNT)
		command_misuse(command, "diff takes two traces, as in 'weft diff weft.trace.old weft.trace'");
	readings[NEW] = readings[OLD];
	struct error *error = open_sides(&comparison, command, argv + first, measure);
	if (error)
		return conclude(error, EXIT_FAILURE);
	compare(&comparison, measure);
	size_t regressions = judge(&comparison, limit, min_percent);
	print(&comparison);
	if (regressions)
		say("%s grew by %.0f%% in %s; functions above the limit of %g%%: %zu", comparison.pairs.items->name,
		    percent_of(comparison.pairs.items), MEASURES[comparison.measure], limit, regressions);
	int status = conclude(NULL, EXIT_FAILURE);
	return status || !regressions ? status : EXIT_REGRESSION;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "Compare two traces by function name",
	.usage = "weft diff [OPTION...] OLD NEW",
	.example = "weft diff --fail-above 10% before.trace after.trace",
	.run = run,
};
