#include "features/go/switch_points.h"

#include "code/go/module.h"
#include "features/go/code_arch.h"
#include "features/go/plan.h"
#include "features/go/point_ids.h"
#include "probes/decode.h"
#include "probes/requests.h"
#include "probes/store.h"

enum {
	MAX_SWITCHES = 4
};

// A function that moves between stacks, with what each of its loads of the stack pointer does.
static const struct switcher {
	const char *name;
	unsigned count;
	uint32_t points[2];
	bool optional; // the linker drops it from programs that have no use for it
} SWITCHERS[] = {
	{"runtime.gogo", 1, {POINT_GO_RUN}},
	{"runtime.mcall", 1, {POINT_GO_LEAVE}},
	{"runtime.morestack", 1, {POINT_GO_SYSTEM}},
	{"runtime.systemstack", 2, {POINT_GO_SYSTEM, POINT_GO_BACK}},
	{"runtime.asmcgocall", 2, {POINT_GO_CALL_C, POINT_GO_BACK}, .optional = true},
	{"runtime.cgocallback", 2, {POINT_GO_CALLBACK, POINT_GO_CALLBACK_END}, .optional = true},
};

// What was found of one in this module.
struct found_switcher {
	uint32_t function; // or NO_INDEX
	struct go_switch sites[MAX_SWITCHES];
};

static uint32_t find_function(struct plan *plan, const struct switcher *switcher)
{
	// Newer releases do the work in a second, local function.
	uint32_t index = switcher->points[0] == POINT_GO_RUN ? go_plan_find(plan, "gogo") : NO_INDEX;
	if (index == NO_INDEX)
		index = go_plan_find(plan, switcher->name);
	plan_want(plan, index);
	plan_decode(plan);
	return index;
}

static bool leads_to_goroutine(uint32_t id)
{
	return id == POINT_GO_RUN || id == POINT_GO_BACK || id == POINT_GO_CALLBACK;
}

// Returns false if the function is missing, or does not switch as expected.
static bool recognise(struct plan *plan, const struct switcher *switcher, struct found_switcher *found)
{
	found->function = find_function(plan, switcher);
	if (found->function == NO_INDEX) {
		// A plugin has only those parts of the runtime that it calls.
		bool is_plugin = !go_module(plan->binary)->has_main;
		return switcher->optional || (is_plugin && switcher != SWITCHERS);
	}
	struct code code = plan_code(plan, found->function);
	size_t count = go_code_switches(plan->binary, found->function, &code, found->sites, MAX_SWITCHES);
	if (count < switcher->count)
		return false;
	for (size_t i = 0; i < switcher->count; i++) {
		const struct go_switch *site = &found->sites[i];
		if (!site->changes_task || (leads_to_goroutine(switcher->points[i]) && !site->has_task))
			return false;
	}
	// Any further loads only undo an alignment.
	for (size_t i = switcher->count; i < MIN(count, MAX_SWITCHES); i++)
		if (found->sites[i].changes_task)
			return false;
	return true;
}

static struct point switch_point(const struct plan *plan, uint32_t id, const struct go_switch *site, bool gated)
{
	const struct go_layout *layout = &go_module(plan->binary)->layout;
	struct point point = {.word = go_point_word(plan, id), .offset = site->offset, .place = POINT_AT_OFFSET};
	if (id != POINT_GO_LEAVE)
		point_capture(&point, site->new_sp);
	if (leads_to_goroutine(id)) {
		point_capture(&point, capture_load(site->new_task, layout->id));
		point_capture(&point, capture_load(site->new_task, layout->stack_top));
	}
	if (gated && (id == POINT_GO_RUN || id == POINT_GO_CALLBACK))
		point_capture(&point, site->new_task);
	bool keeps_goroutine = id == POINT_GO_BACK || id == POINT_GO_CALL_C || id == POINT_GO_SYSTEM;
	point.in_agent = gated && !keeps_goroutine;
	return point;
}

const char *go_add_switch_points(struct plan *plan, bool gated)
{
	struct found_switcher found[ARRAY_SIZE(SWITCHERS)];
	for (size_t i = 0; i < ARRAY_SIZE(SWITCHERS); i++)
		if (!recognise(plan, &SWITCHERS[i], &found[i]))
			return SWITCHERS[i].name;
	struct code first = plan_code(plan, found[0].function);
	if (!go_code_task_place(plan->binary, found[0].function, &first, &go_plan(plan)->header))
		return SWITCHERS[0].name;
	for (size_t i = 0; i < ARRAY_SIZE(SWITCHERS); i++) {
		for (unsigned at = 0; found[i].function != NO_INDEX && at < SWITCHERS[i].count; at++) {
			struct point point = switch_point(plan, SWITCHERS[i].points[at], &found[i].sites[at], gated);
			plan_add_point(plan, found[i].function, point, true);
		}
	}
	return NULL;
}
