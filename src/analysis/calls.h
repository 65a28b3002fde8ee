// Events become calls. This one reconstruction of stacks serves every reader.
#pragma once

#include "analysis/filter.h"
#include "trace/decoder.h"

enum outcome {
	OUTCOME_RETURNED,
	OUTCOME_ESTIMATED,  // it ended in untraced code, or among lost events, so its end is a guess
	OUTCOME_UNWOUND,    // by an exception, longjmp or cancellation
	OUTCOME_UNFINISHED, // its thread, its process or the recording ended first
	OUTCOME_COUNT,
};

const char *outcome_name(enum outcome outcome);

struct call {
	uint32_t function, thread;
	uint32_t stack; // a thread's own, or a coroutine's
	uint32_t depth;
	uint32_t tag;   // the caller's on entry; afterwards what `enter` returned
	bool inherited; // a forked child is inside it, but did not make it
	bool recursive; // it is inside another call of the same function
	uint8_t outcome;
	uint64_t time_ns; // when it began, or ended, on the trace's timeline
	// The rest are known at its end. Time that its coroutine spent suspended is in the duration, but not in self.
	uint64_t duration_ns, self_ns;
	uint64_t events, self_events; // whose cost was taken out
};

struct call_visitor;
struct walk;
struct thread_state;

typedef uint32_t enter_callback(struct call_visitor *visitor, const struct call *call);
typedef void leave_callback(struct call_visitor *visitor, const struct call *call);

// Every callback is optional. A root's `tag` is NO_INDEX.
struct call_visitor {
	enter_callback *enter;
	leave_callback *leave;
	void (*lost)(struct call_visitor *visitor, uint32_t thread, uint64_t time_ns, uint64_t events);
	bool in_time_order; // across threads too, which is slower
	bool done;          // a callback may set this to stop early
	// step_ordinary() with the two callbacks compiled into it, where speed matters.
	void (*run_ordinary)(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			     struct event_run *run);
};

struct walk_summary {
	uint64_t events, calls, lost_events, duration_ns;
	bool complete;
};

// Damage ends the walk early, and is noted in the trace.
struct walk_summary calls_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor);
// How far from the truth a time may be, when it spans this many events.
uint64_t calls_error_ns(const struct trace *trace, const struct filter *filter, uint64_t events);
