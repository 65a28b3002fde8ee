// Samples from perf's cpu-clock event, which needs no hardware counter. Threads and children inherit it.
#pragma once

#include "features/samples/source.h"
#include "kernel/scheduler.h"

struct perf_trial {
	bool sees_kernel;
	uint64_t cost_ns; // of one sample, to its thread
};

// Samples the calling thread for about a millisecond. A timer's interrupt costs ten times as much in some virtual
// machines as on bare metal.
struct error *perf_sampler_try(uint32_t stack_size, struct perf_trial *trial);
// With `shares_locked_memory`, it leaves enough of that for a second set of rings.
struct error *perf_sampler_open(const struct sampler_settings *settings, const struct perf_trial *trial,
				bool shares_locked_memory, struct sampler **out);
// Returns false if eBPF is not allowed, and the sampler then has no `follow_python`. Nothing may have been watched yet.
//
// With a sieve, each core gets a timer in place of each thread. A thread's timer is set and cancelled at every switch,
// which in a virtual machine can cost a server a tenth of its throughput.
bool perf_sampler_use_bpf(struct sampler *sampler, struct kernel_source *sieve);
