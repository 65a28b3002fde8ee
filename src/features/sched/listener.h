// Lets a later feature hear of every system call that can sleep, also those that the trace leaves out. It does not
// hear of a futex's wakes, nor of a handler's calls within another call. The drain's lock is held.
#pragma once

#include "features/locks/futexes.h"
#include "features/table.h"

struct heard_syscall {
	uint32_t number, sp;
	uint64_t time_ns;
	uint32_t lock;          // that it waits for, or NO_INDEX
	struct callers callers; // there may be none
};

struct syscall_listener {
	void (*begin)(struct syscall_listener *listener, const struct transcriber *at,
		      const struct heard_syscall *call);
	// A call that is left by a jump has no end.
	void (*end)(struct syscall_listener *listener, const struct transcriber *at, uint64_t time_ns, bool has_slept);
};

// The start of this feature's state in the sink.
struct sched_listening {
	struct syscall_listener *listener;
};

// Or NULL.
static inline struct syscall_listener *sched_listener(const struct sink *sink)
{
	const struct sched_listening *state = sink->features[FEATURE_SCHED];
	return state ? state->listener : NULL;
}
