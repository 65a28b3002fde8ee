// A recording that keeps only its newest events, and writes them when asked to. The drain's lock is held.
//
// Events normally stay in the pools, unread, until they are too old and are skimmed. When they must be read sooner, for
// a snapshot or because their process or code is going away, they wait here in segments instead.
#pragma once

#include "capture/roster.h"
#include "capture/snapshot_queue.h"
#include "capture/tracker.h"

struct tallies {
	uint64_t events, calls, lost;
};

// A checkpoint, and the chunks after it.
struct segment_of_flight {
	byte_vec chunks;
	uint64_t from_ns;
	struct tallies before;
	uint64_t volume_before;
};

struct flight {
	struct call_visitor visitor; // of the scout, which watches the newest events for a trigger
	struct tracker scout;
	struct sink *sink;
	uint64_t room; // in events
	uint64_t shortest_trigger_ns;
	VEC(struct segment_of_flight) segments; // the last one's chunks are in `open`
	byte_vec open;
	uint64_t begun, dropped; // counts of segments
	struct roster roster;
	uint64_t swept_ns;
	struct snapshot_queue queue;
	uint64_t trigger_start_ns, trigger_end_ns; // of the call that is the cause; or 0
	char *cause;                               // why a snapshot is wanted, or NULL
	uint64_t allowed_ns, refilled_ns;          // when the next may be taken; how much of the allowance is used
	uint32_t snapshots;
	uint64_t missed_triggers;
};

// The sink has yet to be initialised, with a writer in memory that appends to `open`.
void flight_init(struct flight *flight, struct sink *sink, uint64_t size);
// After that. The scout is needed only for triggers.
void flight_watch(struct flight *flight, uint64_t shortest_trigger_ns);
void flight_deinit(struct flight *flight);

// Between rounds, once the digest has had every event so far.
void flight_forget_ended(struct flight *flight);
bool flight_needs_segment(const struct flight *flight);
// Comes just before a checkpoint.
void flight_begin_segment(struct flight *flight, uint64_t from_ns);
// Drops the oldest segments, until those that are left fit beside so many unread events.
void flight_make_room(struct flight *flight, uint64_t unread);

// Takes over `cause`. The snapshot is taken when the limit on their rate allows.
void flight_ask(struct flight *flight, char *cause);
bool flight_is_due(const struct flight *flight);
// These two need every event to have been read and flushed.
// Takes the one that was asked for, and queues it for a numbered file beside the output.
void flight_snapshot(struct flight *flight, const struct record_options *options);
// Appends all but the end record, whose figures it corrects.
void flight_write(struct flight *flight, struct trace_writer *writer, const char *cause, struct trace_end *end);
