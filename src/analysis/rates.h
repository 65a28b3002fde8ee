// What each function has done lately, for a live view. Its memory does not grow with time.
#pragma once

#include "analysis/profile.h"

struct rate {
	char *name, *module;
	// Each is an enum demotion: now, the furthest since the last table, and the furthest ever.
	uint8_t demoted, lately_demoted, ever_demoted;
	struct function_totals lately;
	struct tally lately_sampled;
	uint64_t calls; // before that
};

// A zeroed one is empty.
struct rates {
	VEC(struct rate) functions;
	struct tally unknown; // samples in no known function, since the last table
	struct cpu_summary cpu;
	uint64_t period_ns; // what the latest sample stood for; 0 before the first
};

// A figure is UINT64_MAX if it is not known, or covers only some of the calls.
struct rate_row {
	const char *name, *module;
	uint8_t demoted;
	uint64_t all_calls, calls;
	uint64_t total_ns, self_ns, p50_ns, p99_ns, max_ns;
	uint64_t samples;
	struct cpu_time cpu; // its own
};

typedef VEC(struct rate_row) rate_row_vec;

void rates_deinit(struct rates *rates);
// Functions are numbered in the order of these calls.
void rates_introduce(struct rates *rates, const char *symbol, const char *module);
void rates_demote(struct rates *rates, uint32_t function, enum demotion to);
// `function` may be NO_INDEX.
void rates_add_sample(struct rates *rates, uint32_t function, uint64_t ns, unsigned flags);
// Replaces the rows by those of the functions that have been called or sampled since the last time. Returns the sum of
// those samples.
struct cpu_summary rates_take(struct rates *rates, rate_row_vec *rows);
