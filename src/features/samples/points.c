#include "features/samples/points.h"

#include "features/samples/settings.h"
#include "features/sched/points.h"
#include "probes/requests.h"

static void add_points(struct plan *plan, struct selection *selection)
{
	if (!sample_settings(selection)->needs_guards)
		return;
	AUTO_VEC blocking_site_vec sites = {0};
	blocking_sites_find(plan, &sites);
	VEC_EACH(site, &sites) {
		plan_add_point(plan, site->function, point_of_guard(POINT_AT_OFFSET, site->offset), false);
		plan_add_point(plan, site->function, point_of_guard(POINT_AFTER_OFFSET, site->offset), false);
	}
}

const struct probe_hooks samples_probe_hooks = {
	.settings_size = sizeof(struct sample_settings),
	.add_points = add_points,
};
