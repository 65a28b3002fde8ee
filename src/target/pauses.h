// When weft had which thread under ptrace, so that its stops are not taken for the program's sleeps.
// Any thread may seize one and there is one tracer, so the log is the whole process's, and has its own lock.
#pragma once

#include <sys/types.h>

#include "base/vec.h"

struct pause_edge {
	uint64_t time_ns; // CLOCK_MONOTONIC
	pid_t tid;
	bool begins;
};

typedef VEC(struct pause_edge) pause_edge_vec;

// Each comes just before the thread is told to stop or to go on: afterwards it may already have done so.
void pauses_begin(pid_t tid);
void pauses_end(pid_t tid);
// Empties the log. The caller frees the result, which is in order of time.
pause_edge_vec pauses_take(void);
