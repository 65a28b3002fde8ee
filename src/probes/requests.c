#include "probes/requests.h"

#include "probes/decode.h"
#include "probes/store.h"

enum {
	MOST_LIMITED_NOTICES = 8
};

void plan_select(struct plan *plan, uint32_t index)
{
	struct function_plan *function = &plan->functions[index];
	if (function->selected || plan->binary->functions.items[index].adapter)
		return;
	function->selected = true;
	plan->settled = false;
	if (plan->untraceable)
		plan_set_problem(plan, index, plan->untraceable);
	else
		plan_want(plan, index);
}

void plan_exclude(struct plan *plan, uint32_t index, const char *reason)
{
	struct function_plan *function = &plan->functions[index];
	plan_want(plan, index);
	plan_decode(plan);
	function->stale |= !function->excluded;
	plan->settled &= function->excluded;
	function->excluded = true;
	plan_set_problem(plan, index, reason);
}

void plan_add_point(struct plan *plan, uint32_t index, struct point point, bool vital)
{
	struct function_plan *function = &plan->functions[index];
	plan_want(plan, index);
	plan_decode(plan);
	VEC_PUSH(&plan_obtain_extras(plan, index)->points, point);
	function->has_points = true;
	function->has_hooks |= !point_replaces_probe(&point);
	function->has_vital_hooks |= vital;
	plan->has_vital_hooks |= vital;
	plan->has_vital_points |= vital;
	plan_note_new_points(plan, index);
}

void plan_note_new_points(struct plan *plan, uint32_t index)
{
	plan->functions[index].stale = true;
	plan->settled = false;
	plan->point_changes++;
}

void plan_notice(struct plan *plan, char *text)
{
	VEC_PUSH(&plan->notices, text);
}

void plan_notice_limited(struct plan *plan, char *text)
{
	uint32_t earlier = plan->limited_notices++;
	if (earlier < MOST_LIMITED_NOTICES) {
		plan_notice(plan, text);
		return;
	}
	free(text);
	if (earlier == MOST_LIMITED_NOTICES)
		plan_notice(plan, must_format("more of the same is left unsaid for %s", plan->binary->name));
}
