// A wait is a stretch of time in which a task could not go on. Whoever finds waits in a trace describes them this way.
#pragma once

#include "model/pass.h"

// One delay may be seen at each level: the program waits for a mutex, so the runtime parks its task or the kernel puts
// its thread to sleep. Waits of one level and one task do not overlap.
enum wait_level {
	WAIT_LEVEL_KERNEL,  // a thread is off the CPU
	WAIT_LEVEL_RUNTIME, // a runtime's task has no thread, or is in a system call
	WAIT_LEVEL_PROGRAM, // a task waits for one of the program's objects
	WAIT_LEVEL_COUNT,
};

enum wait_cause {
	WAIT_CONTENDED, // for an object that another task has
	WAIT_IDLE,      // on an object that only brings work, such as a condition variable
	WAIT_SYSCALL,
	WAIT_FAULT,
	WAIT_PREEMPTED,
	WAIT_UNKNOWN,  // or known only by its `reason`
	WAIT_RUNNABLE, // a runtime's task is ready, and needs a thread
	WAIT_CAUSE_COUNT,
};

// A stack of frames, innermost first.
struct wait_stack {
	const struct trace_frame *frames;
	uint32_t top; // one of those, plus one; or 0 for no stack
};

// Who ended a wait, as far as that is known.
struct waker {
	uint32_t tid;     // NO_INDEX if unknown, and 0 for an interrupt. The thread need not be in the trace
	uint64_t task_id; // of a runtime's task in the same process, or 0
	uint64_t time_ns; // when it did, as nearly as is known
	struct wait_stack stack;
	const char *name; // of its thread, as the kernel had it; or NULL
};

// What the kernel says of a thread's wait for a core. A zeroed one says nothing.
struct queueing {
	uint32_t left_core_plus_one, core_plus_one; // the second is the one that it got
	bool is_throttled;                          // its cgroup had no CPU time left
	const char *rival;                          // the name of the thread that it got that from; or NULL
};

struct wait {
	const struct wait_source *source;
	struct task task;
	uint32_t process;
	uint32_t thread;                 // where it began; NO_INDEX for a task that has none
	uint64_t start_ns, end_ns;       // on the trace's timeline, and within the window
	uint64_t duration_ns, queued_ns; // the second is the last part, spent ready to run; UINT64_MAX if unknown

	enum wait_cause cause;
	const char *reason; // the system call, or the runtime's word for it; or NULL
	uint32_t object;    // which the source can name; or NO_INDEX
	struct wait_stack stack;
	struct waker waker;
	struct queueing queueing;
	uint32_t tag; // the listener's
};

// A stretch of time in which a runtime's task ran, between its waits.
struct task_run {
	struct task task;
	uint32_t process;
	uint32_t thread; // NO_INDEX if that is unknown, or does not pass the filters
	uint64_t start_ns, end_ns;
};

struct wait_listener {
	unsigned levels; // a bit for each that a feed is to bring
	// Hears of each wait that passes the filters, as it ends. The stacks are good only meanwhile. Returns false to
	// end the walk.
	bool (*hear)(struct wait_listener *listener, const struct wait *wait);
	// Optional. Returns the tag of a wait, at the first event that shows it. Waits of the runtime's level have
	// none.
	uint32_t (*tag)(struct wait_listener *listener, const struct event_context *now);
	// Optional, at that level.
	void (*hear_run)(struct wait_listener *listener, const struct task_run *run);
};

struct wait_source {
	enum wait_level level;
	bool (*is_in)(const struct trace *trace);
	const char *what;      // it records, as in "with locks"
	const char *time_name; // of its waits' time in a profile
	// Returns a visitor that tells the listener of each wait.
	struct call_visitor *(*create)(struct trace *trace, struct filter *filter, struct wait_listener *listener);
	void (*destroy)(struct call_visitor *visitor);
	// The caller frees it.
	char *(*name_object)(struct trace *trace, uint32_t object);
};

const char *wait_cause_name(enum wait_cause cause);
// The features' source for that level, if the trace has its waits; or NULL.
const struct wait_source *wait_source_at(const struct trace *trace, enum wait_level level);

// The visitors of all those sources.
struct wait_feed {
	const struct wait_source *sources[WAIT_LEVEL_COUNT];
	struct call_visitor *visitors[WAIT_LEVEL_COUNT];
};

// Has the pass tell the listener of every wait that a feature finds in the trace, at the listener's levels.
void wait_feed_init(struct wait_feed *feed, struct pass *pass, struct wait_listener *listener);
void wait_feed_deinit(struct wait_feed *feed);
