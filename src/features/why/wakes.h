// What ended a wait: another actor, or else something that ends a chain of waits.
#pragma once

#include "features/why/history.h"

enum state {
	STATE_RUNNING,
	STATE_RUNNABLE,
	STATE_SLEEPING,
	STATE_DISK,
	STATE_NETWORK,
	STATE_FAULTS,
	STATE_THROTTLED,
	STATE_GC,
	STATE_UNKNOWN,
	STATE_COUNT,
};

const char *state_name(enum state state);

struct wake {
	uint32_t waker; // an actor; or NO_INDEX, and then `state` says what the wait was
	uint32_t stack; // the waker's, or 0
	enum state state;
	uint64_t time_ns;    // within the spell. From then on the waiter needed only a core
	const char *channel; // as in "a pipe", if it waited on one; or NULL
};

// For a spell that is asleep or blocked. The kernel's word counts first, and then what the program's own calls show.
struct wake wake_of(const struct history *history, uint32_t actor, const struct spell *spell);
// Whether the spell waits for a lock that has holders, who may be several in turn.
bool wake_is_by_holders(const struct history *history, const struct spell *spell);
// Whether it waits for any of several descriptors.
bool wake_is_by_poll(const struct spell *spell);
// What can be said of a wait that has not ended, by its system call or the runtime's word for it. That may be NULL.
enum state state_of_waiting_in(const char *reason);
