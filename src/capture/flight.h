// A recording that keeps only its newest events.
//
// Events normally stay in the pools, unread, until they are too old and are skimmed for the tracker alone. When they
// must be read sooner, for a snapshot or because their process or code is going away, they wait here in segments
// instead.
#pragma once

#include "capture/roster.h"
#include "capture/tallies.h"
#include "capture/tracker.h"

// A checkpoint, and the chunks after it.
struct segment_of_flight {
	byte_vec chunks;
	uint64_t from_ns;
	struct tallies before;
	uint64_t volume_before;
	uint64_t removed_events; // by condensing it
};

struct flight {
	const struct tallies *tallies;
	const struct trace *outline;
	uint64_t room;                          // in events
	VEC(struct segment_of_flight) segments; // the last one's chunks are in `open`
	byte_vec open;
	uint64_t begun, dropped; // counts of segments
	// A segment with events from after this is condensed when the window passes it, and not dropped.
	uint64_t needed_ns;
	size_t condensed;  // the first so many segments are
	uint64_t least_ns; // that a call or a sleep in those may have taken, and be sure to be there
	struct roster roster;
	uint64_t swept_ns;
	struct map demoted_processes; // those that some demotion names
	size_t compacted_demotions;   // how many were left the last time
	// A second tracker, which sees events while they are new, to watch for triggers. Without those it has no walk.
	struct tracker preview;
};

void flight_init(struct flight *flight, const struct tallies *tallies, const struct trace *outline, uint64_t size);
void flight_deinit(struct flight *flight);

bool flight_needs_sweep(const struct flight *flight, uint64_t now_ns);
// Between rounds, once the tracker has had every event so far.
void flight_forget_ended(struct flight *flight, struct tracker *tracker, uint64_t now_ns);
bool flight_needs_segment(const struct flight *flight);
// Comes just before a checkpoint.
void flight_begin_segment(struct flight *flight, uint64_t from_ns);
// Drops the oldest segments, until those that are left fit beside so many unread events.
void flight_make_room(struct flight *flight, uint64_t unread);

static inline uint64_t flight_from_ns(const struct flight *flight)
{
	return flight->segments.count ? flight->segments.items->from_ns : 0;
}
