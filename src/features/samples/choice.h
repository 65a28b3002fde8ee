// Picks the source of samples, and their rate.
#pragma once

#include "features/samples/source.h"
#include "kernel/scheduler.h"

struct sampler_wishes {
	uint32_t hz; // or 0, for as many as cost `share` of the CPU time that they sample
	double share;
	uint32_t stack_size;
	bool may_use_perf, may_use_bpf;
	bool shares_locked_memory;   // with the scheduler's rings
	struct kernel_source *sieve; // for perf_sampler_use_bpf(); or NULL
};

// Opens the best that is allowed.
struct sampler *sampler_choose(const struct sampler_wishes *wishes);
