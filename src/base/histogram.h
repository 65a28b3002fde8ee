// Counts durations in buckets that are exact below 64 ns and at most 1/32 wide above. A zeroed one is empty.
#pragma once

#include "base/memory.h"

enum {
	HISTOGRAM_STEP_BITS = 5,
	HISTOGRAM_STEPS = 1 << HISTOGRAM_STEP_BITS
};

// Only the range of buckets that has been used is kept.
struct histogram {
	uint64_t *counts;
	uint32_t first, size;
};

static inline uint32_t histogram_bucket(uint64_t value)
{
	unsigned shift = (63 ^ (unsigned)__builtin_clzll(value | HISTOGRAM_STEPS)) - HISTOGRAM_STEP_BITS;
	return shift * HISTOGRAM_STEPS + (uint32_t)(value >> shift);
}

// The smallest value in a bucket.
uint64_t histogram_bucket_start(uint32_t bucket);
void histogram_widen(struct histogram *histogram, uint32_t bucket);

static inline void histogram_add(struct histogram *histogram, uint64_t value, uint64_t count)
{
	uint32_t bucket = histogram_bucket(value);
	if (UNLIKELY(bucket - histogram->first >= histogram->size))
		histogram_widen(histogram, bucket);
	histogram->counts[bucket - histogram->first] += count;
}

// The middle of the bucket that holds the value of this rank, counting from 1.
uint64_t histogram_value_at(const struct histogram *histogram, uint64_t rank);
void histogram_deinit(struct histogram *histogram);
