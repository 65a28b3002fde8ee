#include "features/go/lock_points.h"

#include "features/go/convention.h"
#include "features/go/plan.h"
#include "features/go/point_ids.h"
#include "probes/requests.h"

static void add(struct plan *plan, const char *name, struct point point)
{
	uint32_t function = go_plan_find(plan, name);
	if (function != NO_INDEX)
		plan_add_point(plan, function, point, false);
}

// At the entry, with the argument that is the lock.
static struct point lock_point(const struct plan *plan, uint32_t id, unsigned argument)
{
	struct point point = point_of(id, POINT_AT_ENTRY);
	point.in_agent = true;
	point_capture(&point, go_argument(plan->binary, argument, 8 * argument));
	return point;
}

void go_add_lock_points(struct plan *plan)
{
	struct point acquire = lock_point(plan, POINT_GO_ACQUIRE, 0);
	// A mutex asks to go to the front of the queue if it has waited before.
	point_capture(&acquire, go_argument(plan->binary, 1, 8));
	add(plan, "runtime.semacquire1", acquire);
	add(plan, "runtime.semacquire1", point_of(POINT_GO_WAIT_END, POINT_AT_RETURNS));
	add(plan, "runtime.semrelease1", lock_point(plan, POINT_GO_RELEASE, 0));
	add(plan, "runtime.gopark", lock_point(plan, POINT_GO_PARK, 1));
	add(plan, "runtime.gopark", point_of(POINT_GO_PARK_END, POINT_AT_RETURNS));
	add(plan, "runtime.send", lock_point(plan, POINT_GO_HAND_OVER, 0));
	add(plan, "runtime.recv", lock_point(plan, POINT_GO_HAND_OVER, 0));
	add(plan, "runtime.closechan", lock_point(plan, POINT_GO_HAND_OVER, 0));
}
