// Keeps the threads that are in system calls from running the program's code, without waking them. agent/barrier.h
// gives the protocol.
#pragma once

#include "base/map.h"
#include "target/thread_areas.h"

struct barriers {
	struct thread_areas areas; // only those of the threads at rest
	index_vec tids;            // our numbers for those threads
	struct map resting;        // the same, as a set
	bool are_closed;
};

// Finds the threads that are at rest, as of a moment ago. Nothing may withdraw weft from the process until the end.
void barriers_init(struct barriers *barriers, const struct remote *remote, const struct agent_link *agent);
// Drops those that have gone on meanwhile. The others stay at rest until barriers_deinit().
void barriers_close(struct barriers *barriers);
void barriers_deinit(struct barriers *barriers);
