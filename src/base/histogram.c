#include "base/histogram.h"

#include <string.h>

uint64_t histogram_bucket_start(uint32_t bucket)
{
	unsigned shift = bucket < 2 * HISTOGRAM_STEPS ? 0 : bucket / HISTOGRAM_STEPS - 1;
	return (uint64_t)(bucket - shift * HISTOGRAM_STEPS) << shift;
}

void histogram_widen(struct histogram *histogram, uint32_t bucket)
{
	// A function that runs once needs one bucket. One that runs again gets room to spare.
	uint32_t slack = histogram->size ? HISTOGRAM_STEPS / 2 : 0;
	uint32_t old_first = histogram->size ? histogram->first : bucket;
	uint32_t old_end = old_first + histogram->size;
	uint32_t first = bucket < old_first ? bucket - MIN(bucket, slack) : old_first;
	uint32_t end = bucket >= old_end ? bucket + 1 + slack : old_end;
	uint64_t *counts = NEW_ARRAY(uint64_t, end - first);
	if (histogram->size)
		memcpy(counts + (old_first - first), histogram->counts, histogram->size * sizeof(*counts));
	free(histogram->counts);
	*histogram = (struct histogram){.counts = counts, .first = first, .size = end - first};
}

uint64_t histogram_value_at(const struct histogram *histogram, uint64_t rank)
{
	uint32_t at = 0;
	for (uint64_t seen = 0; at + 1 < histogram->size; at++) {
		seen += histogram->counts[at];
		if (seen >= rank)
			break;
	}
	uint64_t start = histogram_bucket_start(histogram->first + at);
	uint64_t end = histogram_bucket_start(histogram->first + at + 1);
	return start + (end - start) / 2;
}

void histogram_deinit(struct histogram *histogram)
{
	free(histogram->counts);
	*histogram = (struct histogram){0};
}
