#include "analysis/filter.h"

#include <stdio.h>

#include "base/demangle.h"

void filter_deinit(struct filter *filter)
{
	patterns_deinit(&filter->only);
	patterns_deinit(&filter->never);
	patterns_deinit(&filter->under);
	patterns_deinit(&filter->threads);
}

static bool visit_names(pattern_vec *patterns, enum pattern_pass pass, const struct trace_function *function)
{
	bool matched = false;
	const char *symbol = function->symbols;
	for (uint32_t i = 0; i < function->symbol_count; i++, symbol += strlen(symbol) + 1) {
		AUTO_FREE char *plain = demangle_name(symbol);
		matched |= patterns_visit(patterns, pass, symbol, plain);
	}
	return matched;
}

bool *filter_match_functions(pattern_vec *patterns, struct trace *trace)
{
	bool *matches = NEW_ARRAY(bool, trace->functions.count);
	for (enum pattern_pass pass = 0; patterns_need_pass(patterns, pass); pass++)
		for (size_t i = 0; i < trace->functions.count; i++)
			matches[i] |= visit_names(patterns, pass, &trace->functions.items[i]);
	return matches;
}

bool *filter_match_threads(pattern_vec *patterns, const struct trace *trace)
{
	bool *matches = NEW_ARRAY(bool, trace->threads.count);
	for (enum pattern_pass pass = 0; patterns_need_pass(patterns, pass); pass++) {
		for (size_t i = 0; i < trace->threads.count; i++) {
			char tid[16];
			snprintf(tid, sizeof(tid), "%u", trace->threads.items[i].tid);
			matches[i] |= patterns_visit(patterns, pass, tid, trace->threads.items[i].name);
		}
	}
	return matches;
}
