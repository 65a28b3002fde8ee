#include "cli/latency.h"

#include "analysis/profile.h"
#include "base/units.h"
#include "cli/absence.h"
#include "present/escape.h"

enum {
	BAR_WIDTH = 40,
	FEWEST_BARS = 12
};

static const struct column_spec COLUMNS[] = {
	{"from_ns", "From", CELL_DURATION},
	{"to_ns", "Below", CELL_DURATION},
	{"calls", "Calls", CELL_COUNT},
	{NULL, "", CELL_TEXT},
};

// Overloads, and static functions of one name, count as one function. Two names are an error.
static struct error *find_function(struct reading *reading, const struct profile *profile, const char *glob,
				   struct function_totals *totals, const char **name)
{
	AUTO(patterns_deinit) pattern_vec patterns = {0};
	patterns_add(&patterns, glob);
	AUTO_FREE bool *matches = filter_match_functions(&patterns, reading->trace);
	AUTO_FREE char *miss = absence_explain(reading->trace, patterns.items, "--histogram", false);
	if (miss)
		return error_create("%s", miss);
	VEC_EACH(row, &profile->rows) {
		if (!matches[row->function] || totals_are_only_sampled(row))
			continue;
		const char *found = trace_function_name(reading->trace, row->function);
		if (*name && strcmp(*name, found) != 0)
			return error_create("--histogram '%s' matches both %s and %s; name one function", glob, *name,
					    found);
		*name = found;
		totals_add(totals, row);
	}
	return totals_calls(totals) ? NULL : error_create("the filters leave no call of '%s'", glob);
}

static uint64_t count_between(const struct histogram *histogram, uint32_t from, uint32_t to)
{
	uint64_t count = 0;
	for (uint32_t bucket = MAX(from, histogram->first); bucket < MIN(to, histogram->first + histogram->size);
	     bucket++)
		count += histogram->counts[bucket - histogram->first];
	return count;
}

static void print_bars(struct reading *reading, const struct function_totals *totals)
{
	uint32_t first = histogram_bucket(totals->min_ns);
	uint32_t last = histogram_bucket(totals->max_ns);
	uint32_t step = HISTOGRAM_STEPS;
	while (step > 1 && (last - first) / step < FEWEST_BARS)
		step /= 2;
	first -= first % step;
	uint64_t tallest = 1;
	for (uint32_t at = first; at <= last; at += step) {
		uint64_t count = count_between(&totals->durations, at, at + step);
		tallest = MAX(tallest, count);
	}
	struct table table;
	table_begin(&table, reading->format, &reading->json, "buckets", COLUMNS, ARRAY_SIZE(COLUMNS));
	for (uint32_t at = first; at <= last; at += step) {
		uint64_t count = count_between(&totals->durations, at, at + step);
		AUTO_FREE char *bar = table_bar(count, tallest, BAR_WIDTH);
		table_number(&table, histogram_bucket_start(at));
		table_number(&table, histogram_bucket_start(at + step));
		table_number(&table, count);
		table_text(&table, bar);
	}
	table_end(&table);
}

static void print_heading(struct reading *reading, const struct function_totals *totals, const char *name)
{
	static const struct {
		const char *key, *title;
		unsigned percent;
	} figures[] = {{"min_ns", "min", 0},
		       {"p50_ns", "p50", 50},
		       {"p90_ns", "p90", 90},
		       {"p99_ns", "p99", 99},
		       {"max_ns", "max", 100}};
	if (reading->format == OUTPUT_JSON) {
		json_string(&reading->json, "name", name);
		json_number(&reading->json, "calls", totals_calls(totals));
	} else {
		escape_print(stdout, name);
		printf(": %s", label_things(totals_calls(totals), "call").text);
	}
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
		uint64_t ns = totals_percentile_ns(totals, figures[i].percent);
		if (reading->format == OUTPUT_JSON)
			json_number(&reading->json, figures[i].key, ns);
		else
			printf(", %s %s%s", figures[i].title, label_duration(ns).text,
			       i + 1 < ARRAY_SIZE(figures) ? "" : "\n\n");
	}
}

static void print_longest_elapsed(struct reading *reading, const struct function_totals *totals)
{
	uint64_t notable_ns = reading_notable_elapsed_ns(reading, totals->max_elapsed_ns, totals->max_ns);
	if (reading->format == OUTPUT_JSON)
		json_number(&reading->json, "max_elapsed_ns", totals->max_elapsed_ns);
	else if (reading->format == OUTPUT_TEXT && notable_ns != CELL_NULL)
		printf("\nThese times estimate the untraced program's. The longest call took %s; --raw has such "
		       "elapsed "
		       "times.\n",
		       label_duration(notable_ns).text);
}

struct error *latency_print(struct reading *reading, const char *glob)
{
	TRY(trace_require_times(reading->trace));
	AUTO(profile_deinit) struct profile profile;
	profile_init(&profile, reading->trace, &reading->filter, false);
	struct function_totals totals = {.min_ns = UINT64_MAX};
	const char *name = NULL;
	struct error *error = find_function(reading, &profile, glob, &totals, &name);
	if (!error) {
		reading_begin(reading, stdout);
		if (reading->format != OUTPUT_CSV)
			print_heading(reading, &totals, name);
		print_bars(reading, &totals);
		print_longest_elapsed(reading, &totals);
		reading_end(reading, &profile.summary);
	}
	totals_deinit(&totals);
	return error;
}
