// What a timeline is made of: spans, on tracks. The viewer's tracks.js knows these numbers.
#pragma once

#include "model/call.h"

enum owner {
	OWNER_PROCESS,
	OWNER_THREAD,
	OWNER_RUNTIME_TASK,
	OWNER_COROUTINE,
};

// An owner has a track for each lane that it needs. Its first lane is the parent of its others.
enum lane {
	LANE_CALLS,
	LANE_STATE,   // whether it is running
	LANE_WAITS,   // for the program's objects
	LANE_TASKS,   // which of a runtime's tasks a thread runs
	LANE_RUNTIME, // what a runtime does to a task, or to the whole process
	LANE_PAUSES,  // of the whole process
	LANE_EVENTS,
	LANE_SAMPLES,
	LANE_PATH, // its part in critical paths
	LANE_COUNT,
};

enum span_kind {
	SPAN_CALL,
	SPAN_INHERITED,
	SPAN_WAIT,
	SPAN_OFF_CPU,
	SPAN_RUNNING,
	SPAN_RUNNABLE,
	SPAN_BLOCKED,
	SPAN_SUSPENSION,
	SPAN_SAMPLE, // as long as the time that it stands for
	// The rest are landmarks, which stay however short they are, unless they would take half of the room.
	SPAN_PHASE,
	SPAN_PAUSE,
	SPAN_PATH,
	// And these have no length.
	SPAN_INSTANT,
	SPAN_NOTICE,
	SPAN_KIND_COUNT,
};

#define FIRST_LANDMARK SPAN_PHASE
#define FIRST_INSTANT SPAN_INSTANT

struct span {
	uint8_t kind;
	uint32_t track;
	uint32_t name; // see scene_name()
	uint64_t start_ns, end_ns;
	const struct call *call; // for a call's end and an instant; otherwise NULL
	uint32_t stack;          // a name, plus one; or 0
	uint32_t waker;          // a track, plus one; or 0
	uint64_t woken_ns;
	uint64_t task_id; // a runtime's; or 0, also where the track says it
};

// When the arrow from `waker` arrives. A wait is ended by another, and a piece of a path follows another.
static inline uint64_t span_arrival_ns(const struct span *span)
{
	return span->kind == SPAN_PATH ? span->start_ns : span->end_ns;
}

// What the start of that arrow is called, or its end.
static inline const char *span_arrow_name(const struct span *span, bool is_end)
{
	if (span->kind == SPAN_PATH)
		return is_end ? "path arrives" : "path leaves";
	return is_end ? "woken" : "wakes";
}
