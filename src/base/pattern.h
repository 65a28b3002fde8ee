// Shell globs over function and module names.
//
// An exact match wins: once some name equals a pattern, that pattern stops being a glob. So a caller shows all its
// names to patterns_visit() several times over, for as long as patterns_need_pass() says.
#pragma once

#include "base/vec.h"

enum {
	NEAR_MISSES = 3
};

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

enum pattern_pass {
	PASS_OBSERVE,
	PASS_MATCH,
	PASS_SUGGEST
};

bool patterns_need_pass(const pattern_vec *patterns, enum pattern_pass pass);
// Takes a name in two spellings; the second is the one to suggest. Returns whether it matches, in PASS_MATCH only.
bool patterns_visit(pattern_vec *patterns, enum pattern_pass pass, const char *raw, const char *plain);
// Whether some pattern is the name itself, in either spelling.
bool patterns_name(const pattern_vec *patterns, const char *raw, const char *plain);
// For a name on its own.
bool patterns_match(pattern_vec *patterns, const char *name);

// Keeps `name` if it is among the closest so far.
void pattern_consider(struct pattern *pattern, const char *name);
// Says that the pattern, given after `option`, matched no `noun`, and names the near misses. The caller frees it.
char *pattern_describe_miss(const struct pattern *pattern, const char *option, const char *noun);
