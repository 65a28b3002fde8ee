#include "features/values/control.h"

#include "control/process.h"
#include "features/values/capture.h"
#include "features/values/plan.h"

static void add_needs(const struct selection *selection, struct recording_needs *needs)
{
	const struct value_settings *settings = value_settings(selection);
	if (settings->arguments.count)
		needs->recorded |= RECORDED_ARGUMENTS;
	if (settings->static_probes.count)
		needs->recorded |= RECORDED_STATIC_PROBES;
	if (settings->conditions.count)
		needs->recorded |= RECORDED_WHEN;
	needs->every_process |= settings->arguments.count || settings->static_probes.count;
	needs->reads_memory |= settings->arguments.count || settings->static_probes.count;
}

static void announce(struct process *process)
{
	const chosen_probe_vec *probes = &value_settings(&process->session->options->selection)->chosen_probes;
	if (!probes->count)
		return;
	struct drain *drain = &process->session->drain;
	LOCK_SCOPE(&drain->lock);
	values_describe_probes(&drain->sink, probes);
}

// The process keeps a list of them, so that they can be lowered without this recorder.
static struct error *raise_semaphores(struct process *process, struct load *load)
{
	const struct value_plan *values = value_plan(load->module->plan);
	if (!values || !values->semaphores.count)
		return NULL;
	AUTO_VEC address_vec addresses = {0};
	VEC_EACH(semaphore, &values->semaphores) {
		VEC_PUSH(&addresses, load->bias + *semaphore);
		TRY(remote_adjust_semaphore(&process->remote, VEC_LAST(&addresses), 1));
	}
	struct stub_area_entry *area = &load->area;
	area->semaphores = area->feature_tables[FEATURE_VALUES];
	TRY(remote_write(&process->remote, area->start + area->semaphores, addresses.items, VEC_BYTES(&addresses)));
	area->semaphore_count = (uint32_t)addresses.count;
	return agent_link_set_area(&process->agent, &process->remote, load->slot, area);
}

static void finish(struct session *session)
{
	const struct value_settings *settings = value_settings(&session->options->selection);
	VEC_EACH(request, &settings->arguments)
		session_note_misses(session, &request->glob, "--args", "function");
	VEC_EACH(request, &settings->static_probes)
		session_note_misses(session, &request->glob, "--usdt", "static probe");
}

const struct control_hooks values_control_hooks = {
	.add_needs = add_needs,
	.announce = announce,
	.commit = raise_semaphores,
	.finish = finish,
};
