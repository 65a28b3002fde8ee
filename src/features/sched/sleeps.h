// Time off the CPU, by stack, cause and waker.
#pragma once

#include "base/map.h"
#include "model/calls.h"

enum sleep_cause {
	CAUSE_LOCK,
	CAUSE_IDLE, // on a futex that is no lock
	CAUSE_SYSCALL,
	CAUSE_FAULT,
	CAUSE_PREEMPTED,
	CAUSE_UNKNOWN, // such as a stop by a signal, or a system call that weft could not probe
	CAUSE_COUNT
};

// All of it tells rows apart.
struct sleep_key {
	uint32_t stack; // one of `frames`, plus one; or 0
	uint32_t cause;
	uint32_t lock, call;              // a lock and a text, or NO_INDEX
	uint32_t waker_tid;               // NO_INDEX if unknown; 0 for an interrupt
	uint32_t waker_name, waker_stack; // a text or NO_INDEX; and as above
};

struct sleep_row {
	struct sleep_key key;
	uint64_t count, ns, max_ns;
	uint64_t queued_ns; // the part spent ready to run; UINT64_MAX if unknown
	uint64_t woken_ns;  // in a row of one: when its waker woke it, as nearly as is known
};

struct sleeps;

struct sleep_listener {
	// Hears of each sleep as it ends, as a row of one. Returns false to end the walk.
	bool (*hear)(struct sleep_listener *listener, const struct sleeps *sleeps, const struct event_context *end,
		     const struct sleep_row *sleep);
};

struct sleeps {
	struct call_visitor visitor;
	const struct trace *trace;
	VEC(struct trace_frame) frames; // the trace's, and then those of traced calls
	VEC(struct sleep_row) rows;     // the longest first
	struct map frame_by_key, row_by_hash;
	struct sleeper *sleepers; // one for each thread
	struct last_wake *wakes;  // and for each lock
	uint64_t outside_calls;   // sleeps that began before the system call that they ended in, as none should
	struct sleep_listener *listener;
	struct walk_summary summary;
};

// `listener` may be NULL.
void sleeps_init(struct sleeps *sleeps, struct trace *trace, struct filter *filter, struct sleep_listener *listener);
void sleeps_deinit(struct sleeps *sleeps);
const char *sleep_cause_name(enum sleep_cause cause);
