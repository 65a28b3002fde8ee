// Measures, in weft's own process, what the probes cost on this machine.
#pragma once

#include "arch/probe_timing.h"

// In picoseconds for one event. A call makes two.
struct probe_cost {
	uint64_t typical_ps, error_ps;
};

// Whether the counter that probes read ticks steadily, and alike on all cores.
bool machine_clock_is_steady(void);
struct probe_cost calibrate_probes(enum timing_loop sample, bool kernel_clock);
