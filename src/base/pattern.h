// Shell globs over function and module names.
//
// An exact match wins: once some name equals a pattern, that pattern stops being a glob. So a caller first shows a
// group of names to patterns_observe(), and then asks patterns_match() about each.
#pragma once

#include "base/vec.h"

enum { NEAR_MISSES = 3 };

struct pattern {
	const char *text;
	bool exact, matched;
	struct near_miss {
		char *name;
		unsigned distance;
	} near[NEAR_MISSES];
};

typedef VEC(struct pattern) pattern_vec;

// `text` must outlive the vector.
void patterns_add(pattern_vec *patterns, const char *text);
void patterns_deinit(pattern_vec *patterns);
void patterns_observe(pattern_vec *patterns, const char *name);
bool patterns_match(pattern_vec *patterns, const char *name);

// Keeps `name` if it is among the closest so far.
void pattern_consider(struct pattern *pattern, const char *name);
// Says that the pattern, given after `option`, matched no `noun`, and names the near misses. The caller frees it.
char *pattern_describe_miss(const struct pattern *pattern, const char *option, const char *noun);
