// Turns a thread's raw slots into a trace's events. This is the recorder's hot loop.
#pragma once

#include "agent/pool.h"
#include "record/wait_events.h"

struct thread_transcript {
	uint32_t thread; // the trace's number
	uint32_t sp;     // of its last event, shifted
	uint64_t time_ns, first_ns;
	uint64_t values[MAX_EVENT_VALUES]; // for the next event
	size_t value_count;
	uint32_t value_sp; // of the last of those slots
	struct go_thread go;
	struct wait_thread waits;
	uint32_t tid;
	uint64_t events, stalled_ns;
	bool ended;
};

// The slots are in shared memory, and may hold anything. Returns how many made no sense.
size_t transcribe(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
		  const volatile struct slot *slots, size_t count);
// Adds the spans off the CPU that had ended by then. No slot from before may be left.
void transcribe_switches(struct sink *sink, struct thread_transcript *thread, uint64_t until_ns);
// Ends a thread that did not end itself, and adds its figures to the sink's.
void transcribe_end(struct sink *sink, struct thread_transcript *thread, enum end_reason reason);

static inline bool slot_has_time(uint32_t word)
{
	return word != WORD_VALUE && WORD_KIND(word) != WORD_LOCK;
}
