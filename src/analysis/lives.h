// How each goroutine spent its life.
#pragma once

#include "base/map.h"
#include "model/calls.h"

// What it waited for: the number of one of the trace's texts, or one of these.
enum wait_cause {
	WAIT_UNKNOWN = -1,
	WAIT_SYSCALL = -2,
	WAIT_COROUTINE = -3,
	WAIT_OUTSIDE_GO = -4,
	WAIT_STOPPED = -5,
};

// The waits that have a cause and a waker in common.
struct wait {
	int32_t cause;
	uint32_t waker; // a life; NO_INDEX for the scheduler, or if none woke it
	uint64_t count, ns;
	uint32_t next; // the same goroutine's, or NO_INDEX
	bool woken;
};

// What readers keep of a goroutine after its end.
struct identity {
	uint64_t id;
	uint32_t process, function, creator;
	byte_vec labels; // the last that it had while it passed the filters
	bool from_c, shown;
};

struct life {
	struct identity who;
	uint64_t parent_id;        // or 0
	uint64_t start_ns, end_ns; // UINT64_MAX if outside the trace
	uint64_t running_ns, runnable_ns, blocked_ns, longest_runnable_ns;
	uint64_t runs;
	uint32_t first_wait;
	// While the walk lasts:
	uint64_t since_ns, since_clock;
	uint32_t thread, last_thread;
	int32_t cause;
	uint8_t state;
	bool on_shown_thread, counts;
};

// A stretch of a life in one state, which is an enum task_state or any other number for being blocked.
struct spell {
	uint32_t life, state;
	uint64_t start_ns;
	struct wait wait; // its cause and waker
};

struct spell_listener {
	void (*hear)(struct spell_listener *listener, const struct spell *spell, const struct life *life,
		     const struct event_context *end);
};

struct lives {
	struct call_visitor visitor;
	const struct trace *trace;
	const struct filter *filter;
	VEC(struct life) lives;
	VEC(struct wait) waits;
	struct map life_by_key, wait_by_key;
	uint64_t *first_ns, *last_ns; // of each process
	uint32_t *last_run;           // the life that each thread ran last
	bool has_states;
	struct spell_listener *listener;
	struct walk_summary summary;
};

// `listener` may be NULL.
void lives_init(struct lives *lives, struct trace *trace, struct filter *filter, struct spell_listener *listener);
void lives_deinit(struct lives *lives);
const char *wait_cause_name(const struct trace *trace, int32_t cause);
// Brings the identity up to date.
void identity_update(struct identity *who, const struct goroutine *goroutine);
