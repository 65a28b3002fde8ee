#include "features/go/lock_points.h"

#include "features/go/code_arch.h"
#include "features/go/convention.h"
#include "features/go/plan.h"
#include "features/go/point_ids.h"
#include "probes/requests.h"
#include "protocol/pool.h"

static void add(struct plan *plan, const char *name, uint32_t id, enum point_place place, unsigned argument)
{
	struct point point = {WORD(WORD_POINT, id), .place = (uint8_t)place, place == POINT_AT_ENTRY,
			      place == POINT_AT_ENTRY, .values = {go_argument(plan->binary, argument, 8 * argument)}};
	// A mutex asks to go to the front of the queue if it has waited before.
	if (id == POINT_GO_ACQUIRE)
		point.values[point.value_count++] = go_argument(plan->binary, 1, 8);
	uint32_t function = go_plan_find(plan, name);
	if (function != NO_INDEX)
		plan_add_point(plan, function, point, false);
}

void go_add_lock_points(struct plan *plan)
{
	add(plan, "runtime.semacquire1", POINT_GO_ACQUIRE, POINT_AT_ENTRY, 0);
	add(plan, "runtime.semacquire1", POINT_GO_WAIT_END, POINT_AT_RETURNS, 0);
	add(plan, "runtime.semrelease1", POINT_GO_RELEASE, POINT_AT_ENTRY, 0);
	add(plan, "runtime.gopark", POINT_GO_PARK, POINT_AT_ENTRY, 1);
	add(plan, "runtime.gopark", POINT_GO_PARK_END, POINT_AT_RETURNS, 0);
	add(plan, "runtime.send", POINT_GO_HAND_OVER, POINT_AT_ENTRY, 0);
	add(plan, "runtime.recv", POINT_GO_HAND_OVER, POINT_AT_ENTRY, 0);
	add(plan, "runtime.closechan", POINT_GO_HAND_OVER, POINT_AT_ENTRY, 0);
}
