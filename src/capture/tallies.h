// How much has been recorded so far.
#pragma once

#include "base/feature.h"
#include "base/util.h"

struct tallies {
	uint64_t events, calls;
	uint64_t lost_events;
	uint64_t noted_lost; // those that an event has told of
	uint64_t stalled_ns;
	uint64_t samples, sampling_ns; // the second is about what they cost their threads
	uint64_t processes;            // each counts once, however often it execs
	uint64_t points[MAX_FEATURES]; // that no quick path has taken
};
