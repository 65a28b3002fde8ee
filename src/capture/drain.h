// The thread that empties every process's pool into the trace. It decides nothing about the program.
#pragma once

#include "base/parallel.h"
#include "capture/epochs.h"
#include "capture/pool_reader.h"
#include "capture/snapshots.h"

// What the traced processes have done since the last review.
struct usage {
	uint64_t cpu_ns;
	pid_t pid;    // one of them, drawn by its share of that; or 0
	bool counted; // the counters have just been read
};

enum review_result {
	REVIEW_CONTENT,
	REVIEW_HAS_WORK, // for the servers
	REVIEW_URGENT,   // and the program should rather wait for that than run on
};

// Judges what the probes cost. The drain's thread calls it, with the lock held.
struct reviewer {
	struct call_visitor visitor; // sees every call
	struct sample_listener *listener;
	uint64_t count_interval_ns; // how often it wants the counters to be read
	bool wants_counts;          // now
	void (*begin_round)(struct reviewer *reviewer);
	// Whether enough has happened that the events so far should be flushed for it now.
	bool (*is_curious)(const struct reviewer *reviewer);
	enum review_result (*review)(struct reviewer *reviewer, struct usage usage);
	// After the last event.
	void (*finish)(struct reviewer *reviewer, struct usage usage);
};

struct drain {
	pthread_mutex_t lock; // guards all of the first part
	struct sink sink;
	struct flight flight; // these two only if the sink points to the first
	struct snapshots snapshots;
	VEC(struct pool_reader *) readers; // oldest first, so that a parent's events come before its child's
	struct reviewer *reviewer;         // or NULL
	struct usage usage;
	uint64_t flushed_ns, counted_ns, metered_ns, skimmed_ticks;

	struct epochs epochs;
	enum timing_loop timing_loop;
	pthread_t thread;
	bool yields; // to the servers, which have probes to change and will nudge it
	_Atomic uint32_t bell;
	atomic_bool stopping, write_failed;
	int failure_fd; // an eventfd, written when the trace can no longer be written
};

// The sink is initialised already.
struct error *drain_start(struct drain *drain, int failure_fd);
void drain_stop(struct drain *drain);
// Makes the thread look now.
void drain_nudge(struct drain *drain);
// The caller of these holds the lock.
// Reads every event so far.
// Returns how many blocks it emptied.
size_t drain_round(struct drain *drain);
// Reads the rest of a pool, ends its threads and forgets it.
void drain_remove(struct drain *drain, struct pool_reader *reader, enum end_reason reason);
