// Turns a thread's raw slots into a trace's events. This is the recorder's hot loop.
#pragma once

#include "agent/pool.h"
#include "record/go_events.h"

struct thread_transcript {
	uint32_t thread; // the trace's number
	uint32_t sp;     // of its last event, shifted
	uint64_t time_ns, first_ns;
	uint64_t values[MAX_EVENT_VALUES]; // for the next event
	size_t value_count;
	struct go_thread go;
	uint64_t events, stalled_ns;
	bool ended;
};

// The slots are in shared memory, and may hold anything. Returns how many made no sense.
size_t transcribe(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
		  const volatile struct slot *slots, size_t count);
// Ends a thread that did not end itself, and adds its figures to the sink's.
void transcribe_end(struct sink *sink, struct thread_transcript *thread, enum end_reason reason);
