#include "features/samples/points.h"

#include "features/samples/settings.h"
#include "probes/blocking_sites.h"

static void add_points(struct plan *plan, struct selection *selection)
{
	if (sample_settings(selection)->needs_guards)
		blocking_sites_enclose(plan, WORD_SYSCALL);
}

const struct probe_hooks samples_probe_hooks = {
	.settings_size = sizeof(struct sample_settings),
	.add_points = add_points,
};
