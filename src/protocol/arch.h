// What both the agent and the recorder ask of the machine. None of it calls a library.
#pragma once

#include "arch/machine.h"
#include "base/util.h"

// Code to time the probes in.
enum timing_loop {
	LOOP_NONE,
	LOOP_PLAIN_ALONE,
	LOOP_FENCED_ALONE,
	LOOP_FENCED_AMID_WORK,
	LOOP_FENCED_AMID_GLUE, // the small functions that a call between two languages passes through
};

#define TIMING_SHIFT 8

// Times probes on the calling thread, whose area must be `probe`.
// Returns the ticks that one event adds, shifted left. Overwrites the slots of about twice `events` events at `slots`,
// which must not cross the end of a block, and leaves `probe` as it was.
uint64_t time_probes(struct probe_state *probe, enum timing_loop loop, uint64_t slots, unsigned events);

// A search of generated code that goes piece by piece misses nothing if the pieces overlap by so many bytes.
#define GENERATED_OVERLAP 8

// Whether the bytes hold an instruction that reads or sets the register by which probes find their thread.
bool generated_uses_thread_register(const uint8_t *code, size_t size);
