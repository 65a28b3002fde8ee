// What each function has done lately, for a live view. Its memory does not grow with time.
#pragma once

#include "analysis/profile.h"

struct rate {
	char *name, *module;
	uint8_t demoted; // enum demotion
	struct function_totals lately;
	uint64_t calls; // before that
};

struct rate_row {
	const char *name, *module;
	uint8_t demoted;
	uint64_t all_calls, calls;
	uint64_t total_ns, self_ns, p50_ns, p99_ns, max_ns; // UINT64_MAX if no call was timed
};

typedef VEC(struct rate) rate_vec;
typedef VEC(struct rate_row) rate_row_vec;

void rates_deinit(rate_vec *rates);
// Functions are numbered in the order of these calls.
void rates_introduce(rate_vec *rates, const char *symbol, const char *module);
// Replaces the rows by those of the functions that have been called since the last time.
void rates_take(rate_vec *rates, rate_row_vec *rows);
