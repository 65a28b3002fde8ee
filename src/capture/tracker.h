// Follows every stack of a recording at a fraction of the cost of reading it. Of a stretch of entries and exits, only
// the few that leave a mark on the stack are passed on. The drain's lock is held.
#pragma once

#include "model/live.h"
#include "protocol/pool.h"

struct sink;
struct code_views;
struct thread_transcript;
struct point_event;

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

void tracker_deinit(struct tracker *digest);
// Whether their marks alone would put a call's end further off than the resolution allows. There is at least one.
bool tracker_is_too_long(const struct tracker *digest, const volatile struct slot *slots, size_t count);
// The slots hold nothing that changes the stack but entries, exits and tail calls.
void tracker_thin(struct tracker *digest, struct sink *sink, struct code_views *code, struct thread_transcript *thread,
		  const volatile struct slot *slots, size_t count);
void tracker_keep(struct tracker *digest, struct thread_transcript *thread, const struct point_event *event,
		  uint64_t time_ns);
// Gives the walk what has been kept. No earlier event may follow.
void tracker_end_round(struct tracker *digest);
