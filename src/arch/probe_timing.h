// Times probes on the calling thread, whose area must be `probe`. The agent uses this too, so it calls no library.
#pragma once

#include "arch/machine.h"
#include "base/util.h"

enum timing_loop {
	LOOP_NONE,
	LOOP_PLAIN_ALONE,
	LOOP_FENCED_ALONE,
	LOOP_FENCED_AMID_WORK,
	LOOP_FENCED_AMID_GLUE, // the small functions that a cgo call passes through
};

#define TIMING_SHIFT 8

// Returns the ticks that one event adds, shifted left. Overwrites the slots of about twice `events` events at `slots`,
// which must not cross the end of a block, and leaves `probe` as it was.
uint64_t time_probes(struct probe_state *probe, enum timing_loop sample, uint64_t slots, unsigned events);
