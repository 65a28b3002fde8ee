// Time off the CPU, by stack, cause and waker.
#pragma once

#include "base/map.h"
#include "model/wait.h"

// All of it tells rows apart.
struct sleep_key {
	uint32_t stack;                   // one of `frames`, plus one; or 0
	uint32_t cause;                   // enum wait_cause
	uint32_t lock, call;              // a lock and a text, or NO_INDEX
	uint32_t waker_tid;               // NO_INDEX if unknown; 0 for an interrupt
	uint32_t waker_name, waker_stack; // a text or NO_INDEX; and as above
};

struct sleep_row {
	struct sleep_key key;
	uint64_t count, ns, max_ns;
	uint64_t queued_ns; // the part spent ready to run; UINT64_MAX if unknown
};

struct call_total {
	uint64_t count, ns;
};

struct sleeps {
	struct call_visitor visitor;
	const struct trace *trace;
	trace_frame_vec frames;     // the trace's, and then those of traced calls
	VEC(struct sleep_row) rows; // the longest first
	struct map frame_by_key, row_by_hash, thread_by_tid;
	struct sleeper *sleepers;       // one for each thread
	struct last_wake *wakes;        // and for each lock
	uint64_t outside_calls;         // sleeps that began before the system call that they ended in, as none should
	struct call_total unchecked;    // system calls of which it is not known whether they slept
	struct call_total stackless;    // time off the CPU in those that were not unwound
	struct wait_listener *listener; // or NULL
	struct walk_summary summary;
};

extern const struct wait_source sleep_wait_source;

// The stack that an event gives for a system call that began without one, or 0.
uint32_t sleeps_late_stack(const struct trace *trace, const struct event *event);
// Returns the visitor that fills them in.
struct call_visitor *sleeps_init(struct sleeps *sleeps, const struct trace *trace);
void sleeps_deinit(struct sleeps *sleeps);
