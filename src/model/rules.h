// A filter, worked out for each function and unwound stack of a trace, so that a walk need only look it up.
#pragma once

#include "model/filter.h"

enum function_rule {
	RULE_SHOWN = 1,
	RULE_UNDER = 2,  // by the reader's option
	RULE_ROOT = 4,   // by the recorder's
	RULE_TRACED = 8, // known only of functions with RULE_UNDER that some event's stack has had
	RULES_OF_PLACE = RULE_UNDER | RULE_ROOT,
};

struct rules {
	struct filter *filter;
	byte_vec by_function; // enum function_rule
	uint8_t needed_place; // the RULES_OF_PLACE that a call must be within
	bool hides_functions;
	size_t roots_known;       // of the trace's
	bool *wanted_starts;      // see filter_match_starts()
	uint32_t *under_by_stack; // the innermost function with RULE_UNDER, or NO_INDEX; NULL without --under
};

// Every function is shown, until rules_match().
void rules_init(struct rules *rules, const struct trace *trace, struct filter *filter);
// Catches up with a trace that has gained functions.
void rules_grow(struct rules *rules, const struct trace *trace);
// The patterns note what they have met, so only one thread at a time may use a filter for this.
void rules_match(struct rules *rules, struct trace *trace, bool for_stacks);
void rules_deinit(struct rules *rules);

static inline bool rules_allow_place(const struct rules *rules, uint8_t within)
{
	return (within & rules->needed_place) == rules->needed_place;
}
