#include "features/watch/metrics.h"

#include <inttypes.h>

#include "base/bytes.h"
#include "base/units.h"
#include "present/escape.h"

enum {
	MAX_LABEL_LENGTH = 256
};

// A last bucket has the rest.
static const uint64_t BOUNDS_US[DURATION_BUCKETS - 1] = {
	1,    2,     5,     10,    20,     50,     100,    200,     500,     1000,    2000,
	5000, 10000, 20000, 50000, 100000, 200000, 500000, 1000000, 2000000, 5000000, 10000000,
};

static void table_deinit(struct series_table *table)
{
	for (uint32_t i = 0; i < table->count; i++)
		free(table->all[i].labels);
	map_deinit(&table->place_by_hash);
}

void metrics_deinit(struct metrics *metrics)
{
	table_deinit(&metrics->durations);
	table_deinit(&metrics->cpu);
	table_deinit(&metrics->lock_waits);
}

// The format has escapes for three characters, and none for bytes that are not UTF-8.
static void append_label(byte_vec *out, const char *name, const char *value)
{
	AUTO_FREE char *cut = must_strndup(value, MAX_LABEL_LENGTH);
	AUTO_FREE char *start = must_format("%s%s=\"", out->count ? "," : "", name);
	bytes_append(out, start, strlen(start));
	for (char *rest = cut, *line; (line = strsep(&rest, "\n"));) {
		AUTO_FREE char *text = escape_text(line, "");
		for (const char *at = text; *at; at++) {
			if (*at == '"' || *at == '\\')
				VEC_PUSH(out, '\\');
			VEC_PUSH(out, (uint8_t)*at);
		}
		if (rest)
			bytes_append(out, "\\n", 2);
	}
	VEC_PUSH(out, '"');
}

static char *labels_for(const char *function, const char *kind)
{
	byte_vec labels = {0};
	append_label(&labels, "function", function);
	if (kind)
		append_label(&labels, "kind", kind);
	VEC_PUSH(&labels, 0);
	return (char *)labels.items;
}

struct series *series_obtain(struct series_table *table, const char *function, const char *kind)
{
	char *labels = labels_for(function, kind);
	uint32_t count = table->count;
	if (count >= MAX_SERIES - 1 && map_get(&table->place_by_hash, hash_string(labels)) == NO_INDEX) {
		free(labels);
		labels = labels_for("(other)", kind ? "" : NULL);
	}
	uint32_t place = map_get(&table->place_by_hash, hash_string(labels));
	if (place != NO_INDEX) {
		free(labels);
		return &table->all[place];
	}
	map_put(&table->place_by_hash, hash_string(labels), count);
	table->all[count].labels = labels;
	// Sequentially consistent, so that a reader which sees the count sees the labels.
	table->count = count + 1;
	return &table->all[count];
}

void series_add_duration(struct series *series, uint64_t ns)
{
	size_t bucket = 0;
	while (bucket < ARRAY_SIZE(BOUNDS_US) && ns > BOUNDS_US[bucket] * NS_PER_US)
		bucket++;
	counter_add(&series->buckets[bucket], 1);
	counter_add(&series->ns, ns);
}

static void begin_family(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void end_with_seconds(FILE *out, uint64_t ns)
{
	fprintf(out, " %" PRIu64 ".%09" PRIu64 "\n", ns / NS_PER_S, ns % NS_PER_S);
}

static void write_durations(FILE *out, const struct series_table *table)
{
	static const char name[] = "weft_call_duration_seconds";
	begin_family(out, name, "histogram", "How long the calls of kept functions took.");
	for (const struct series *series = table->all; series < table->all + table->count; series++) {
		uint64_t count = 0;
		for (size_t i = 0; i < ARRAY_SIZE(BOUNDS_US); i++) {
			count += series->buckets[i];
			fprintf(out, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", name, series->labels,
				(double)BOUNDS_US[i] / 1e6, count);
		}
		count += series->buckets[DURATION_BUCKETS - 1];
		fprintf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n%s_sum{%s}", name, series->labels, count, name,
			series->labels);
		end_with_seconds(out, series->ns);
		fprintf(out, "%s_count{%s} %" PRIu64 "\n", name, series->labels, count);
	}
}

static void write_times(FILE *out, const struct series_table *table, const char *name, const char *help)
{
	begin_family(out, name, "counter", help);
	for (const struct series *series = table->all; series < table->all + table->count; series++) {
		fprintf(out, "%s{%s}", name, series->labels);
		end_with_seconds(out, series->ns);
	}
}

static void write_number(FILE *out, const char *name, const char *type, const char *help, uint64_t value)
{
	begin_family(out, name, type, help);
	fprintf(out, "%s %" PRIu64 "\n", name, value);
}

static void write_lock_waits(FILE *out, const struct series_table *table)
{
	write_times(out, table, "weft_lock_wait_seconds_total",
		    "Time spent waiting for locks, by the function that was last seen to wait for each.");
	begin_family(out, "weft_lock_waits_total", "counter", "Waits for locks.");
	for (const struct series *series = table->all; series < table->all + table->count; series++)
		fprintf(out, "weft_lock_waits_total{%s} %" PRIu64 "\n", series->labels, (uint64_t)series->count);
}

static void write_incidents(FILE *out, const struct metrics *metrics)
{
	begin_family(out, "weft_incidents_total", "counter", "Incidents that were found, by reason.");
	for (enum reason reason = 0; reason < REASON_COUNT; reason++)
		fprintf(out, "weft_incidents_total{reason=\"%s\"} %" PRIu64 "\n", reason_name(reason),
			(uint64_t)metrics->incidents->by_reason[reason]);
	write_number(out, "weft_unwritten_incidents_total", "counter", "Incidents that could not be written.",
		     metrics->incidents->unwritten);
	write_number(out, "weft_skipped_snapshots_total", "counter",
		     "Snapshots of stalls that were not taken, after too many in a row.", metrics->skipped_snapshots);
}

static void write_overhead(FILE *out, const struct metrics *metrics)
{
	static const char *const parts[COST_PART_COUNT] = {
		[COST_PROBES] = "probes",     [COST_WAITING] = "waiting",   [COST_PAUSED] = "paused",
		[COST_SAMPLING] = "sampling", [COST_RECORDER] = "recorder",
	};
	begin_family(out, "weft_overhead_seconds_total", "counter",
		     "What weft has cost the program, and the recorder's own CPU time.");
	for (enum cost_part part = 0; part < COST_PART_COUNT; part++) {
		fprintf(out, "weft_overhead_seconds_total{part=\"%s\"}", parts[part]);
		end_with_seconds(out, metrics->cost_ns[part]);
	}
	begin_family(out, "weft_program_cpu_seconds_total", "counter",
		     "CPU time of the traced processes, without the probes' cost.");
	fputs("weft_program_cpu_seconds_total", out);
	end_with_seconds(out, metrics->program_cpu_ns);
}

void metrics_write(FILE *out, const struct metrics *metrics)
{
	write_durations(out, &metrics->durations);
	write_times(out, &metrics->cpu, "weft_function_cpu_seconds_total",
		    "CPU time in each function itself, estimated from samples.");
	write_lock_waits(out, &metrics->lock_waits);
	write_incidents(out, metrics);
	write_number(out, "weft_lost_events_total", "counter", "Events that were dropped, so counts may be too low.",
		     metrics->lost_events);
	write_number(out, "weft_traced_processes", "gauge", "Processes that have probes now.", metrics->processes);
	write_overhead(out, metrics);
}
