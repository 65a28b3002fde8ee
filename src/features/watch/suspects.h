// Judges calls and turns by what is usual for them, and raises alerts. The drain's lock is held.
#pragma once

#include "capture/sink.h"
#include "features/watch/alerts.h"
#include "features/watch/habits.h"
#include "features/watch/parks.h"

struct watched_thread {
	struct turns turns;
	uint64_t excused_ns;     // the end of its latest long call that was no stall
	uint64_t blind_ns;       // when it was last found to have lost events
	bool is_blind;           // it is dropping them, so what it seems to be doing may be over
	bool is_runtimes;        // it serves tasks, so its own turns mean nothing
	uint64_t mutex_since_ns; // when it began to wait for one, or 0
	uint32_t holder_tid;     // of that, as of the last look; or 0
	bool is_deadlocked;
};

struct watched_function {
	struct habit habit;
	uint64_t trigger_ns; // or 0
	bool is_known, is_kept;
	bool always_serves; // a request, so none of its task's waits is for work
};

// It starts zeroed, but for the first two.
struct suspects {
	struct sink *sink;
	uint64_t least_ns;                    // that a stall takes
	VEC(struct watched_thread *) threads; // by the trace's numbers, as are the functions
	VEC(struct watched_function) functions;
	struct parks parks;
	struct map ongoing; // by thread or task: the second in which its stall had an alert
	struct alerts alerts;
};

void suspects_deinit(struct suspects *suspects);
struct watched_thread *suspects_thread(struct suspects *suspects, uint32_t thread);
// Its number may be another's next.
void suspects_end_thread(struct suspects *suspects, uint32_t thread, uint64_t time_ns);
// Good until the next call.
struct watched_function *suspects_function(struct suspects *suspects, uint32_t function);

// Takes a call that has ended.
void suspects_judge_call(struct suspects *suspects, const struct call *call);
// These need the walk to have had every event so far.
void suspects_judge_turns(struct suspects *suspects, uint64_t now_ns);
// Returns when the earliest stall began that is going on, or that an open call may turn out to be; or UINT64_MAX.
uint64_t suspects_judge_open(struct suspects *suspects, const struct live_walk *walk, uint64_t now_ns);
// By the threads' `holder_tid`.
void suspects_find_deadlocks(struct suspects *suspects, uint64_t now_ns);
