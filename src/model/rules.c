#include "model/rules.h"

void rules_init(struct rules *rules, const struct trace *trace, struct filter *filter)
{
	*rules = (struct rules){.filter = filter};
	if (filter->under.count)
		rules->needed_place |= RULE_UNDER;
	if (trace->start.features & RECORDED_UNDER)
		rules->needed_place |= RULE_ROOT;
}

void rules_grow(struct rules *rules, const struct trace *trace)
{
	while (rules->by_function.count < trace->functions.count)
		VEC_PUSH(&rules->by_function, RULE_SHOWN);
	for (; rules->roots_known < trace->roots.count; rules->roots_known++)
		rules->by_function.items[trace->roots.items[rules->roots_known]] |= RULE_ROOT;
}

static uint32_t *find_under_in_stacks(const struct trace *trace, const bool *under)
{
	uint32_t *found = NEW_ARRAY(uint32_t, trace->frames.count + 1);
	found[0] = NO_INDEX;
	for (size_t i = 0; i < trace->frames.count; i++) {
		const struct trace_frame *frame = &trace->frames.items[i];
		bool is_named = frame->function != NO_INDEX && under[frame->function];
		found[i + 1] = is_named ? frame->function : found[frame->caller];
	}
	return found;
}

void rules_match(struct rules *rules, struct trace *trace, bool for_stacks)
{
	struct filter *filter = rules->filter;
	AUTO_FREE bool *only = filter_match_functions(&filter->only, trace);
	AUTO_FREE bool *never = filter_match_functions(&filter->never, trace);
	AUTO_FREE bool *under = filter_match_functions(&filter->under, trace);
	for (size_t i = 0; i < trace->functions.count; i++) {
		bool is_chosen = only[i] || !filter->only.count;
		if (!is_chosen || never[i]) {
			rules->by_function.items[i] &= ~RULE_SHOWN;
			rules->hides_functions = true;
		}
		if (under[i])
			rules->by_function.items[i] |= RULE_UNDER;
	}
	rules->wanted_starts = filter_match_starts(filter, trace);
	if (filter->under.count && for_stacks)
		rules->under_by_stack = find_under_in_stacks(trace, under);
}

void rules_deinit(struct rules *rules)
{
	VEC_FREE(&rules->by_function);
	free(rules->wanted_starts);
	free(rules->under_by_stack);
}
