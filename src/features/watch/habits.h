// Learns how long a function's calls usually take. Only lengths near that of a stall matter, so it knows few others.
#pragma once

#include "base/util.h"

#define HABIT_BUCKETS 24
// The first holds all calls up to one part in so many of the shortest stall.
#define FIRST_BUCKET_PART 16

// It starts zeroed. `least_ns` is the same in every call: the shortest that counts as a stall.
struct habit {
	uint64_t limit_ns;     // a longer call is a stall; 0 until enough is known
	uint64_t first_ns;     // when it was first called
	uint64_t changed_ns;   // when its probes last were
	uint64_t last_turn_ns; // the start of the long turn that was last counted in `occasions`
	uint64_t forgiven_ns;
	uint32_t occasions; // calls, of which all those in one long turn are one
	uint32_t calls, stalls;
	uint32_t buckets[HABIT_BUCKETS]; // each holds calls twice as long as the one before
	bool has_lulls;                  // it waits for work, so only the time between such waits counts
};

// `long_turn_ns` is when the turn began that it ended in, if that has lasted long; else 0.
void habit_learn(struct habit *habit, uint64_t least_ns, uint64_t length_ns, uint64_t time_ns, uint64_t long_turn_ns);
// For a call that was longer than the limit. Only if that keeps happening does it become usual.
void habit_learn_stall(struct habit *habit, uint64_t least_ns, uint64_t length_ns, uint64_t time_ns);
