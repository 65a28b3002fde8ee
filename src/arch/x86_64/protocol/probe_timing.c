// Times the functions in timing_loops.S with probes and without. The agent uses this too.
#include "protocol/arch.h"

#include "arch/x86_64/protocol/timing_loops.h"
#include "protocol/pool.h"

static uint64_t time_calls(sample_function *function, unsigned calls)
{
	uint64_t words[2 * GLUE_DEPTH + 1], chain = words[0] = (uint64_t)words;
	uint64_t start = machine_ticks();
	for (unsigned i = 0; i < calls; i++)
		chain = function(chain);
	return machine_ticks() - start;
}

uint64_t time_probes(struct probe_state *probe, enum timing_loop loop, uint64_t slots, unsigned events)
{
	sample_function *traced = loop == LOOP_PLAIN_ALONE        ? plain_empty_sample
				  : loop == LOOP_FENCED_ALONE     ? fenced_empty_sample
				  : loop == LOOP_FENCED_AMID_WORK ? fenced_working_sample
								  : fenced_glue_sample;
	sample_function *untraced = loop <= LOOP_FENCED_ALONE       ? untraced_empty_sample
				    : loop == LOOP_FENCED_AMID_WORK ? untraced_working_sample
								    : untraced_glue_sample;
	unsigned events_per_call = loop == LOOP_FENCED_AMID_GLUE ? 2 * GLUE_DEPTH : 2,
		 calls = MAX(events / events_per_call, 1);
	const struct probe_state before = *probe;
	struct block_header unread;
	probe->block = (uint64_t)&unread;
	probe->cursor = slots;
	uint64_t with = 0, without = 0;
	// The first round warms the caches and predictors.
	for (unsigned round = 0; round < 2; round++) {
		without = time_calls(untraced, calls);
		with = time_calls(traced, calls);
	}
	*probe = before;
	return ((with - MIN(with, without)) << TIMING_SHIFT) / ((uint64_t)calls * events_per_call);
}
