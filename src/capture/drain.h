// The thread that empties every process's pool into the trace.
#pragma once

#include "base/parallel.h"
#include "capture/arch.h"
#include "capture/pool_reader.h"
#include "control/budget.h"

struct drain {
	pthread_mutex_t lock; // guards the sink and the readers
	struct sink sink;
	VEC(struct pool_reader *) readers; // oldest first, so that a parent's events come before its child's
	const struct record_options *options;
	struct budget *budget;   // or NULL
	enum timing_loop sample; // for calibrating
	uint64_t flushed_ns, counted_ns, skimmed_ticks;
	bool yields; // to the servers, which have wishes to carry out and will nudge it
	pthread_t thread;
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
