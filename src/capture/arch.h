// What the drain asks of the machine.
#pragma once

#include "protocol/arch.h"

// In picoseconds for one event. A call makes two.
struct probe_cost {
	uint64_t typical_ps, error_ps;
};

// Whether the counter that probes read ticks steadily, and alike on all cores.
bool machine_clock_is_steady(void);
// Measures, in weft's own process, what the probes cost.
struct probe_cost calibrate_probes(enum timing_loop loop, bool kernel_clock);

// This thread has read the memory, and another will write it next. It begins at a line of the cache.
void caches_hand_over(const void *memory, size_t size);
