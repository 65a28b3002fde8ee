// Checks the processor's clock, and measures what a probe costs by running some in weft's own process.
#include "capture/arch.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/bytes.h"
#include "base/units.h"
#include "base/vec.h"
#include "protocol/pool.h"

// One trial's events fit in one block, so the agent is never needed.
enum {
	EVENTS = 1200,
	KERNEL_CLOCK_EVENTS = 100,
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

static uint64_t median(uint64_t values[TRIALS])
{
	qsort(values, TRIALS, sizeof(*values), compare_u64);
	return values[TRIALS / 2];
}

// The system calls that each event makes when it has to ask the kernel for the time.
static uint64_t kernel_clock_cost_ps(void)
{
	uint64_t times[TRIALS], all = UINT64_MAX, before;
	struct timespec now;
	for (size_t trial = 0; trial < TRIALS; trial++) {
		uint64_t start_ns = monotonic_ns();
		for (unsigned i = 0; i < KERNEL_CLOCK_EVENTS; i++) {
			syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof(all));
			syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
			syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(all));
		}
		times[trial] = (monotonic_ns() - start_ns) * 1000 / KERNEL_CLOCK_EVENTS;
	}
	return median(times);
}

struct probe_cost calibrate_probes(enum timing_loop loop, bool kernel_clock)
{
	if (kernel_clock) {
		uint64_t cost = kernel_clock_cost_ps();
		return (struct probe_cost){cost, cost / 2};
	}
	struct probe_state probe = {0};
	AUTO_FREE uint8_t *memory = must_calloc(2, BLOCK_SIZE);
	uint64_t slots = align_up((uint64_t)memory, BLOCK_SIZE) + BLOCK_HEADER_SIZE, costs[TRIALS], others[TRIALS];
	if (syscall(SYS_arch_prctl, ARCH_SET_GS, &probe))
		return (struct probe_cost){0};
	enum timing_loop other = loop == LOOP_FENCED_AMID_WORK ? LOOP_FENCED_ALONE : LOOP_FENCED_AMID_WORK;
	uint64_t start_ns = monotonic_ns(), start_ticks = machine_ticks();
	for (size_t trial = 0; trial < TRIALS; trial++) {
		costs[trial] = time_probes(&probe, loop, slots, EVENTS);
		others[trial] = loop == LOOP_PLAIN_ALONE ? 0 : time_probes(&probe, other, slots, EVENTS);
	}
	uint64_t span_ps = 1000 * (monotonic_ns() - start_ns), span_ticks = machine_ticks() - start_ticks + 1;
	syscall(SYS_arch_prctl, ARCH_SET_GS, 0);
	uint64_t cost = median(costs) * span_ps / span_ticks >> TIMING_SHIFT,
		 other_cost = median(others) * span_ps / span_ticks >> TIMING_SHIFT;
	uint64_t spread = MAX(cost, other_cost) - MIN(cost, other_cost);
	// Without fences the program's own work can hide any part of a probe, up to all of it.
	return (struct probe_cost){cost, loop == LOOP_PLAIN_ALONE        ? cost
					 : loop == LOOP_FENCED_AMID_GLUE ? MAX(spread, cost / 10)
									 : spread + cost / 4};
}
