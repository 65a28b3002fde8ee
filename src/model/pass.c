#include "model/pass.h"

void pass_add(struct pass *pass, struct call_visitor *visitor)
{
	VEC_PUSH(&pass->visitors, visitor);
}

static bool can_share_walk(const struct trace *trace, const struct call_visitor *a, const struct call_visitor *b)
{
	bool splits_alike = !a->split == !b->split;
	bool takes_totals_alike = !a->totals == !b->totals;
	return splits_alike && (takes_totals_alike || !trace->start.min_duration_ns);
}

// Removes the first visitor, and all that can walk with it.
static visitor_vec take_group(struct pass *pass)
{
	const struct call_visitor *first = pass->visitors.items[0];
	visitor_vec group = {0};
	size_t kept = 0;
	VEC_EACH(visitor, &pass->visitors) {
		if (can_share_walk(pass->trace, first, *visitor))
			VEC_PUSH(&group, *visitor);
		else
			pass->visitors.items[kept++] = *visitor;
	}
	pass->visitors.count = kept;
	return group;
}

void pass_run(struct pass *pass)
{
	while (pass->visitors.count) {
		AUTO_VEC visitor_vec group = take_group(pass);
		if (group.count == 1) {
			calls_walk(pass->trace, pass->filter, group.items[0]);
			continue;
		}
		struct call_visitor *all = fanout_create(&group);
		calls_walk(pass->trace, pass->filter, all);
		fanout_destroy(all);
	}
	VEC_FREE(&pass->visitors);
}
