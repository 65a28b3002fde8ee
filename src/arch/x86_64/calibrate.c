#include "arch/calibrate.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

#include "agent/pool.h"
#include "arch/machine.h"
#include "arch/x86_64/templates.h"
#include "base/bytes.h"
#include "base/units.h"

// One trial's events fit in one block, so the agent is never needed.
enum {
	CALLS = 1000,
	TRIALS = 9
};

bool machine_clock_is_steady(void)
{
	enum {
		POWER_LEAF = 0x80000007,
		INVARIANT_TSC = 1 << 8
	};
	// The kernel checks the counter across cores and against other clocks, and withdraws it if it fails.
	AUTO_VEC byte_vec sources = {0};
	if (!error_discard(
		    bytes_read_file(&sources, "/sys/devices/system/clocksource/clocksource0/available_clocksource")))
		return !strncmp((char *)sources.items, "tsc ", 4) || strstr((char *)sources.items, " tsc ");
	unsigned a, b, c, d;
	return __get_cpuid(POWER_LEAF, &a, &b, &c, &d) && (d & INVARIANT_TSC);
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

// The median time of one call, in picoseconds.
static uint64_t time_sample(sample_function *sample, struct probe_state *probe, unsigned calls)
{
	uint64_t times[TRIALS], chain = 3;
	for (size_t trial = 0; trial < TRIALS; trial++) {
		probe->cursor = probe->block + BLOCK_HEADER_SIZE;
		uint64_t start = monotonic_ns();
		for (unsigned i = 0; i < calls; i++)
			chain = sample(chain);
		times[trial] = (monotonic_ns() - start) * 1000 / calls;
	}
	qsort(times, TRIALS, sizeof(*times), compare_times);
	return times[TRIALS / 2];
}

static uint64_t added_per_event(sample_function *traced, sample_function *untraced, struct probe_state *probe)
{
	uint64_t with = time_sample(traced, probe, CALLS), without = time_sample(untraced, probe, CALLS);
	return with > without ? (with - without) / 2 : 0;
}

// The system calls that each event makes when it has to ask the kernel for the time.
static uint64_t kernel_clock_sample(uint64_t chain)
{
	uint64_t all = UINT64_MAX, before;
	struct timespec now;
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof(all));
	syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(all));
	return chain;
}

struct probe_cost calibrate_probes(bool precise, bool kernel_clock)
{
	struct probe_state probe = {0};
	if (kernel_clock) {
		uint64_t cost = time_sample(kernel_clock_sample, &probe, CALLS / 10);
		return (struct probe_cost){cost, cost / 2};
	}
	AUTO_FREE uint8_t *memory = must_calloc(2, BLOCK_SIZE);
	probe.block = align_up((uint64_t)memory, BLOCK_SIZE);
	if (syscall(SYS_arch_prctl, ARCH_SET_GS, &probe))
		return (struct probe_cost){0};
	uint64_t alone =
		added_per_event(precise ? fenced_empty_sample : plain_empty_sample, untraced_empty_sample, &probe);
	uint64_t amid_work = added_per_event(precise ? fenced_working_sample : plain_working_sample,
					     untraced_working_sample, &probe);
	syscall(SYS_arch_prctl, ARCH_SET_GS, 0);
	// Without fences the program's own work can hide any part of a probe, up to all of it.
	if (!precise)
		return (struct probe_cost){alone, alone};
	return (struct probe_cost){amid_work, MAX(alone, amid_work) - MIN(alone, amid_work) + amid_work / 4};
}
