#include "model/filter.h"

#include <ctype.h>
#include <stdio.h>

#include "base/demangle.h"
#include "model/hooks.h"

void filter_deinit(struct filter *filter)
{
	patterns_deinit(&filter->only);
	patterns_deinit(&filter->never);
	patterns_deinit(&filter->under);
	patterns_deinit(&filter->threads);
	patterns_deinit(&filter->tasks);
	patterns_deinit(&filter->labels);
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

bool *filter_match_starts(struct filter *filter, struct trace *trace)
{
	bool *matches = filter_match_functions(&filter->tasks, trace);
	const struct task_terms *terms = task_terms();
	for (size_t i = 0; i < trace->functions.count; i++)
		if (!strcmp(trace->functions.items[i].symbols, terms->main_start))
			matches[i] |= patterns_match(&filter->tasks, terms->main_alias);
	// A function's name counts only once some task turns out to have started there.
	VEC_EACH(pattern, &filter->tasks)
		pattern->matched = false;
	return matches;
}

static bool has_label(struct cursor labels, const char *wanted)
{
	size_t key_length = strcspn(wanted, "=");
	while (cursor_left(&labels)) {
		const char *key = cursor_string(&labels);
		const char *value = cursor_string(&labels);
		if (strlen(key) == key_length && !memcmp(key, wanted, key_length) &&
		    !strcmp(value, wanted + key_length + 1))
			return true;
	}
	return false;
}

bool filter_match_task(struct filter *filter, const bool *starts, uint64_t id, uint32_t function, struct cursor labels)
{
	bool by_start = function != NO_INDEX && filter->tasks.count && starts[function];
	bool matches = by_start || !filter->tasks.count;
	VEC_EACH(pattern, &filter->tasks) {
		char *end;
		bool is_id = isdigit((unsigned char)*pattern->text);
		bool same = is_id && strtoull(pattern->text, &end, 10) == id && !*end;
		pattern->matched |= is_id ? same : by_start;
		matches |= same;
	}
	VEC_EACH(label, &filter->labels) {
		bool found = has_label(labels, label->text);
		label->matched |= found;
		matches &= found;
	}
	return matches;
}
