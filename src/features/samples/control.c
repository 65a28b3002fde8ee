#include "features/samples/control.h"

#include "control/checkup.h"
#include "control/session.h"
#include "features/samples/choice.h"
#include "features/samples/intake.h"
#include "features/samples/settings.h"

// In bytes of stack.
enum {
	// Only the C library's frames lie above the innermost traced call.
	SHORT_COPY = 2 << 10,
	LONG_COPY = 8 << 10,
};

// The part of a budget that samples may use, and where outermost calls and waits need theirs too.
static const double BUDGET_SHARE = 0.55, VIGIL_SHARE = 0.2;

static void add_needs(const struct selection *selection, struct recording_needs *needs)
{
	needs->stacks |= sample_settings(selection)->enabled;
}

// Whether a traced function on a stack is sure to be among its thread's open calls.
static bool times_every_call(const struct session *session)
{
	bool leaves_some_out = session->needs.recorded & (RECORDED_BUDGET | RECORDED_COUNTS | RECORDED_WHEN);
	return !leaves_some_out && !session_mutes(session);
}

static struct error *begin(struct session *session, struct capture_settings *capture)
{
	const struct record_options *options = session->options;
	const struct selection *selection = &options->selection;
	struct sample_settings *asked = sample_settings(selection);
	if (!asked->enabled)
		return NULL;

	bool stops_at_traced = times_every_call(session);
	bool is_filtered = selection->only.count || selection->never.count || selection->modules.count;
	struct sampler_wishes wishes = {
		.hz = asked->hz,
		.share = (options->is_vigil ? VIGIL_SHARE : BUDGET_SHARE) * options->budget_percent / 100,
		.stack_size = stops_at_traced && !is_filtered ? SHORT_COPY : LONG_COPY,
		.may_use_perf = options->kernel != KERNEL_NONE,
		.may_use_bpf = options->kernel != KERNEL_PERF,
		.shares_locked_memory = session->needs.switches,
		.sieve = session->budget ? capture->kernel : NULL,
	};
	struct sampler *sampler = sampler_choose(&wishes);
	if (asked->optional_hz && sampler->source == SAMPLED_BY_PTRACE) {
		sampler->destroy(sampler);
		return NULL;
	}
	asked->needs_guards = session->needs.guards = sampler->needs_guards;
	capture->start.sample_source = sampler->source;
	capture->start.sample_hz = sampler->hz;
	capture->features[FEATURE_SAMPLES] =
		intake_create(sampler, &session->drain.sink, &session->catalog, stops_at_traced);
	return NULL;
}

static struct finding check(void)
{
	static const char *const ways[] = {
		[SAMPLED_BY_PERF] = "perf events sample the program and the kernel",
		[SAMPLED_BY_PERF_USER] = "perf events sample the program, but not the kernel",
		[SAMPLED_BY_PTRACE] = "perf events are forbidden, so ptrace samples the program",
	};
	const struct sampler_wishes wishes = {.hz = 1000, .stack_size = SHORT_COPY, .may_use_perf = true};
	struct sampler *sampler = sampler_choose(&wishes);
	struct finding finding = {
		.name = "samples",
		.ok = sampler->source == SAMPLED_BY_PERF,
		.detail = must_format("%s; a sample costs about %.0f us", ways[sampler->source],
				      (double)sampler->cost_ns / NS_PER_US),
		.advice = "to sample the kernel too, run weft as root or 'sysctl kernel.perf_event_paranoid=1'",
	};
	sampler->destroy(sampler);
	return finding;
}

const struct control_hooks samples_control_hooks = {.add_needs = add_needs, .begin = begin, .check = check};
