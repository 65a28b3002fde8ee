#include "features/sched/points.h"

#include "code/unwind_table.h"
#include "features/sched/point_ids.h"
#include "features/sched/probes_arch.h"
#include "features/sched/settings.h"
#include "instructions/frames_arch.h"
#include "probes/blocking_sites.h"
#include "probes/requests.h"
#include "protocol/pool.h"

static struct point syscall_point(uint32_t id, enum point_place place, uint32_t offset)
{
	struct point point = point_of(id, place);
	point.offset = offset;
	point.in_agent = true;
	return point;
}

static void add_syscall(struct plan *plan, uint32_t function, uint32_t offset, uint32_t thrift)
{
	struct point before = syscall_point(POINT_SYSCALL, POINT_AT_OFFSET, offset);
	struct point after = syscall_point(POINT_SYSCALL_END, POINT_AFTER_OFFSET, offset);
	if (thrift) {
		before.word = POINT_WORD(POINT_QUICK_SYSCALL, thrift);
		after.word = POINT_WORD(POINT_QUICK_SYSCALL_END, thrift);
		before.custom_ops = after.custom_ops = &QUICK_SYSCALL_PROBE_OPS;
	}
	point_capture(&before, capture_register(MACHINE_SYSCALL_NUMBER));
	point_capture(&before, capture_register(MACHINE_ARGUMENT_0));
	point_capture(&before, capture_register(MACHINE_ARGUMENT_1));
	plan_add_point(plan, function, before, false);
	plan_add_point(plan, function, after, false);
}

static void add_points(struct plan *plan, struct selection *selection)
{
	if (!sched_settings(selection)->enabled)
		return;
	AUTO_VEC unwind_row_vec inferred = {0};
	frame_rows_infer(plan->binary, &inferred);
	unwind_table_write(plan->binary, &inferred, &plan->unwind_table);
	AUTO_VEC blocking_site_vec sites = {0};
	blocking_sites_find(plan, &sites);
	VEC_EACH(site, &sites)
		add_syscall(plan, site->function, site->offset, sched_settings(selection)->thrift);
}

const struct probe_hooks sched_probe_hooks = {
	.settings_size = sizeof(struct sched_settings),
	.add_points = add_points,
};
