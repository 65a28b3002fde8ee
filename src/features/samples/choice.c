#include "features/samples/choice.h"

#include "features/samples/pair.h"
#include "features/samples/perf.h"
#include "features/samples/ptrace.h"
#include "features/samples/settings.h"

enum {
	LOWEST_CHOSEN_HZ = 10
};

// What the recorder spends on a sample, from reading it to writing it.
static const uint64_t RECORDER_COST_NS = 2 * NS_PER_US;

static struct sampler_settings settings_for(const struct sampler_wishes *wishes, uint64_t cost_ns)
{
	double affordable_hz = wishes->share * NS_PER_S / (double)(cost_ns + RECORDER_COST_NS);
	uint32_t chosen_hz = (uint32_t)MIN(MAX(affordable_hz, LOWEST_CHOSEN_HZ), MAX_SAMPLE_HZ);
	return (struct sampler_settings){.hz = wishes->hz ? wishes->hz : chosen_hz, .stack_size = wishes->stack_size};
}

static struct error *open_perf(const struct sampler_wishes *wishes, struct sampler **out)
{
	struct perf_trial trial;
	TRY(perf_sampler_try(wishes->stack_size, &trial));
	struct sampler_settings settings = settings_for(wishes, trial.cost_ns);
	TRY(perf_sampler_open(&settings, &trial, wishes->shares_locked_memory, out));
	if (wishes->may_use_bpf && perf_sampler_use_bpf(*out, wishes->sieve))
		return NULL;
	// A Python process then pays for both.
	struct sampler_wishes lesser = *wishes;
	lesser.share /= 2;
	settings = settings_for(&lesser, PTRACE_PAUSE_NS + PTRACE_WORK_NS);
	*out = pair_create(*out, ptrace_sampler_open(&settings));
	return NULL;
}

struct sampler *sampler_choose(const struct sampler_wishes *wishes)
{
	struct sampler *sampler = NULL;
	if (wishes->may_use_perf && !error_discard(open_perf(wishes, &sampler)))
		return sampler;
	struct sampler_settings settings = settings_for(wishes, PTRACE_PAUSE_NS + PTRACE_WORK_NS);
	return ptrace_sampler_open(&settings);
}
