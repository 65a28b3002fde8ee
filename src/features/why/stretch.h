// Reads where actors were within one stretch of a trace. Stretches share nothing, so they can be read side by side.
#pragma once

#include "features/why/history.h"

// Some of an actor's time that is asked about.
struct time_slot {
	uint64_t start_ns, end_ns;
	uint32_t actor;
	uint32_t stretch;    // the number of checkpoints before it
	uint32_t last_tally; // of the stretch's, plus one
	// No call shows an interpreted function. So time without samples, as in the run queue, goes by a nearby
	// sample that had one, if the same calls are open. These are stacks, or 0.
	uint32_t latest_calls, latest_script;
};

// Gives the script of a slot with a sample to the nearby ones that follow it, and then to those before the first.
void time_slots_spread_scripts(struct time_slot *slots, size_t count);

// Time in a slot with some traced calls open.
struct slot_tally {
	uint32_t stack;
	uint32_t slot;
	uint32_t earlier;       // of the slot, plus one
	uint32_t last_sighting; // plus one
	uint32_t samples;
	uint64_t ns, sampled_ns;
};

// What samples saw within those calls.
struct sampled_stack {
	uint64_t ns;
	uint32_t stack;
	uint32_t earlier; // of the tally, plus one
};

// It starts with the first three fields.
struct stretch {
	const struct history *history;
	struct time_slot *slots; // by actor, and then by time. An actor's do not overlap
	size_t slot_count;

	struct stack_table stacks;
	VEC(struct slot_tally) tallies;
	VEC(struct sampled_stack) sightings;
};

// Any thread may call this.
void stretch_read(struct stretch *stretch);
void stretch_deinit(struct stretch *stretch);
