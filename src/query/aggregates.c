#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "query/aggregates.h"

#include "base/map.h"

#define BUCKET_FORMAT(conversion) "{\"from\":%" conversion ",\"to\":%" conversion ",\"count\":%" conversion "}"

enum {
	// Past so many, values are counted by their first 7 bits, which is as finely as a report does.
	EXACT_VALUES = 1 << 22,
	DROPPED_BITS = 46,
	// One for 0, and one for each power of two on either side.
	ZERO_BUCKET = 63,
	BUCKET_COUNT = 2 * ZERO_BUCKET + 1,
};

struct tally {
	double value;
	uint64_t count;
};

struct sample {
	VEC(double) values;
	VEC(struct tally) tallies;
	struct map tally_by_bits;
	double percent, least, most;
	uint64_t count;
	bool has_reals;
};

static int compare_reals(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static void tally(struct sample *sample, double value)
{
	uint64_t bits;
	memcpy(&bits, &value, sizeof(bits));
	uint32_t index = map_get(&sample->tally_by_bits, bits >> DROPPED_BITS);
	if (index == NO_INDEX) {
		index = (uint32_t)sample->tallies.count;
		map_put(&sample->tally_by_bits, bits >> DROPPED_BITS, index);
		// The middle of its range stands for all in it.
		if (isfinite(value) && value != 0)
			bits = (bits >> DROPPED_BITS << 1 | 1) << (DROPPED_BITS - 1);
		memcpy(&value, &bits, sizeof(bits));
		VEC_PUSH(&sample->tallies, (struct tally){value});
	}
	sample->tallies.items[index].count++;
}

// Returns false for null, and after failing the query for what is no number.
static bool is_number(sqlite3_context *context, sqlite3_value *value)
{
	int type = sqlite3_value_numeric_type(value);
	if (type == SQLITE_TEXT || type == SQLITE_BLOB)
		sqlite3_result_error(context, "percentile, histogram and bucket take numbers, and were given text", -1);
	return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

static void add_to_sample(sqlite3_context *context, int count, sqlite3_value **arguments)
{
	(void)count;
	struct sample *sample = sqlite3_aggregate_context(context, sizeof(*sample));
	if (!sample || !is_number(context, arguments[0]))
		return;
	sample->percent = is_number(context, arguments[1]) ? sqlite3_value_double(arguments[1]) : NAN;
	if (!(sample->percent >= 0 && sample->percent <= 100))
		sqlite3_result_error(context, "the second argument of percentile must be from 0 to 100", -1);
	double value = sqlite3_value_double(arguments[0]);
	sample->has_reals |= sqlite3_value_type(arguments[0]) == SQLITE_FLOAT || fabs(value) >= 0x1p53;
	sample->least = sample->count ? MIN(sample->least, value) : value;
	sample->most = sample->count ? MAX(sample->most, value) : value;
	if (sample->count++ < EXACT_VALUES) {
		VEC_PUSH(&sample->values, value);
		return;
	}
	VEC_EACH(earlier, &sample->values)
		tally(sample, *earlier);
	VEC_FREE(&sample->values);
	tally(sample, value);
}

static double value_of_rank(struct sample *sample, uint64_t rank)
{
	if (rank <= 1 || rank >= sample->count)
		return rank <= 1 ? sample->least : sample->most;
	VEC_SORT(&sample->values, compare_reals);
	VEC_SORT(&sample->tallies, compare_reals);
	if (sample->values.count)
		return sample->values.items[rank - 1];
	const struct tally *at = sample->tallies.items;
	for (; rank > at->count; at++)
		rank -= at->count;
	return MIN(MAX(at->value, sample->least), sample->most);
}

static void finish_percentile(sqlite3_context *context)
{
	struct sample *sample = sqlite3_aggregate_context(context, 0);
	if (!sample)
		return;
	if (sample->count && sample->percent >= 0 && sample->percent <= 100) {
		double value = value_of_rank(sample, (uint64_t)ceil((double)sample->count * sample->percent / 100));
		if (sample->has_reals)
			sqlite3_result_double(context, value);
		else
			sqlite3_result_int64(context, (int64_t)value);
	}
	VEC_FREE(&sample->values);
	VEC_FREE(&sample->tallies);
	map_deinit(&sample->tally_by_bits);
}

static int bucket_of(sqlite3_value *value)
{
	int64_t number = sqlite3_value_int64(value);
	bool was_rounded_up = sqlite3_value_type(value) == SQLITE_FLOAT && sqlite3_value_double(value) < (double)number;
	if (was_rounded_up && number > INT64_MIN)
		number--;
	uint64_t size = MIN(number < 0 ? -(uint64_t)number : (uint64_t)number, INT64_MAX);
	int steps = size ? 64 - __builtin_clzll(size) : 0;
	return ZERO_BUCKET + (number < 0 ? -steps : steps);
}

static int64_t bucket_start(int bucket)
{
	int steps = bucket - ZERO_BUCKET;
	if (steps <= 0)
		return -(int64_t)((UINT64_C(1) << -steps) - 1);
	return bucket == BUCKET_COUNT ? INT64_MAX : INT64_C(1) << (steps - 1);
}

static void find_bucket(sqlite3_context *context, int count, sqlite3_value **arguments)
{
	(void)count;
	if (is_number(context, arguments[0]))
		sqlite3_result_int64(context, bucket_start(bucket_of(arguments[0])));
}

static void add_to_histogram(sqlite3_context *context, int count, sqlite3_value **arguments)
{
	(void)count;
	uint64_t *counts = sqlite3_aggregate_context(context, BUCKET_COUNT * sizeof(*counts));
	if (counts && is_number(context, arguments[0]))
		counts[bucket_of(arguments[0])]++;
}

static void finish_histogram(sqlite3_context *context)
{
	const uint64_t *counts = sqlite3_aggregate_context(context, 0);
	int first = 0;
	int end = counts ? BUCKET_COUNT : 0;
	while (end && !counts[end - 1])
		end--;
	while (first < end && !counts[first])
		first++;
	if (first == end)
		return;
	sqlite3_str *text = sqlite3_str_new(NULL);
	for (int i = first; i < end; i++)
		sqlite3_str_appendf(text, "%c" BUCKET_FORMAT("lld"), i == first ? '[' : ',', (long long)bucket_start(i),
				    (long long)bucket_start(i + 1), (long long)counts[i]);
	sqlite3_str_appendall(text, "]");
	sqlite3_result_text(context, sqlite3_str_finish(text), -1, sqlite3_free);
}

bool histogram_parse(const char *text, bucket_vec *buckets)
{
	buckets->count = 0;
	for (char before = '['; *text == before && buckets->count < BUCKET_COUNT; before = ',') {
		char fields[3][24];
		int length = 0;
		if (sscanf(++text, BUCKET_FORMAT("21[-0-9]") "%n", fields[0], fields[1], fields[2], &length) != 3 ||
		    !length)
			return false;
		VEC_PUSH(buckets, (struct bucket){strtoll(fields[0], NULL, 10), strtoll(fields[1], NULL, 10),
						  strtoull(fields[2], NULL, 10)});
		text += length;
	}
	return buckets->count && !strcmp(text, "]");
}

void aggregates_register(sqlite3 *connection)
{
	const int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
	sqlite3_create_function(connection, "percentile", 2, flags, NULL, NULL, add_to_sample, finish_percentile);
	sqlite3_create_function(connection, "histogram", 1, flags, NULL, NULL, add_to_histogram, finish_histogram);
	sqlite3_create_function(connection, "bucket", 1, flags, NULL, find_bucket, NULL, NULL);
}
