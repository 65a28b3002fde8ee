// Turns a thread's raw slots into a trace's events. This is the recorder's hot loop.
#pragma once

#include "agent/pool.h"
#include "record/sink.h"

// A module's code in one process.
struct code_view {
	uint64_t bias;
	const struct module *module;
	const struct bitmap *coverage;
};

enum {
	TARGET_CACHE_SIZE = 256
};

// Answers whether an indirect tail call's target will report its exit.
struct code_views {
	VEC(struct code_view) views;
	uint64_t cache[TARGET_CACHE_SIZE]; // a target, shifted left, and the answer
};

struct thread_transcript {
	uint32_t thread; // the trace's number
	uint32_t sp;
	uint64_t time_ns, first_ns;
	uint64_t value; // for the next event
	uint64_t events, stalled_ns;
	bool ended;
};

// The slots are in shared memory, and may hold anything. Returns how many made no sense.
size_t transcribe(struct sink *sink, struct code_views *code, struct thread_transcript *thread,
		  const volatile struct slot *slots, size_t count);
// Ends a thread that did not end itself, and adds its figures to the sink's.
void transcribe_end(struct sink *sink, struct thread_transcript *thread, enum end_reason reason);
