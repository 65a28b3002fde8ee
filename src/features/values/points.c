#include "features/values/points.h"

#include "features/values/call_points.h"
#include "features/values/plan.h"
#include "features/values/settings.h"
#include "features/values/static_points.h"

static enum name_use name_use(const struct selection *selection)
{
	const request_vec *requests = &value_settings(selection)->arguments;
	VEC_EACH(request, requests)
		if (request_names_functions(request))
			return NAMES_SELECT;
	return requests->count ? NAMES_REFINE : NAMES_UNUSED;
}

static bool needs_pass(const struct selection *selection, enum pattern_pass pass)
{
	return requests_need_pass(&value_settings(selection)->arguments, pass);
}

static bool match_name(struct selection *selection, enum pattern_pass pass, const char *raw, const char *plain,
		       struct name_match *match)
{
	const struct value_request *best = match->option;
	if (!requests_visit(&value_settings(selection)->arguments, pass, raw, plain, &best))
		return false;
	*match = (struct name_match){
		.option = best, .selects = request_names_functions(best), .insists = best->glob.items->exact};
	return true;
}

static void deinit_settings(void *state)
{
	struct value_settings *settings = state;
	requests_deinit(&settings->arguments);
	requests_deinit(&settings->static_probes);
	VEC_EACH(condition, &settings->conditions) {
		condition_deinit(*condition);
		free(*condition);
	}
	VEC_FREE(&settings->conditions);
	VEC_EACH(probe, &settings->chosen_probes) {
		free(probe->name);
		shapes_deinit(&probe->shapes);
	}
	VEC_FREE(&settings->chosen_probes);
}

const struct probe_hooks value_probe_hooks = {
	.settings_size = sizeof(struct value_settings),
	.deinit_settings = deinit_settings,
	.add_points = static_points_add,
	.destroy_state = value_plan_destroy,
	.name_use = name_use,
	.needs_pass = needs_pass,
	.match_name = match_name,
	.apply_match = call_points_add,
	.end_matches = call_points_finish,
	.follow_jump = call_points_pass_on,
	.share_exits = call_points_unguard_exits,
};
