// Follows every stack of a recording, for checkpoints and triggers, at a fraction of the cost of reading all its
// events. Of a stretch of entries and exits, it is given only the lasting ones: see protocol/lasting.h.
#pragma once

#include "capture/event.h"
#include "model/live.h"

struct kept_event {
	uint64_t time_ns, value;
	uint32_t thread, order;
	uint32_t kind, detail, sp;
	uint32_t more_offset, more_size;
};

struct tracker {
	struct live_walk *walk;
	VEC(struct kept_event) kept; // until the round ends
	byte_vec more;
	uint64_t latest_ns;
	// If not 0, a call's end is found to within about so many ticks.
	uint64_t resolution;
};

void tracker_deinit(struct tracker *tracker);
// Whether their lasting events alone would put a call's end further off than the resolution allows. There is a slot.
bool tracker_is_too_long(const struct tracker *tracker, const volatile struct slot *slots, size_t count);
// One thread's times must not go back.
void tracker_keep(struct tracker *tracker, uint32_t thread, const struct point_event *event, uint64_t time_ns);
// Gives the walk what has been kept. No earlier event may follow.
void tracker_end_round(struct tracker *tracker);
