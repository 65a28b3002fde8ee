// The points in a Go runtime. Any library may bring a runtime of its own, so a point's argument is its runtime's tag.
#pragma once

#include "features/go/format.h"
#include "protocol/points.h"

// The values of a switch to a goroutine's stack. Switches to a system stack have only the first.
enum switched_value {
	SWITCHED_SP,
	SWITCHED_ID,
	SWITCHED_STACK_TOP,
	SWITCHED_TASK, // the g; only for the agent
};

// Each is followed by its values.
enum go_point {
	// A goroutine starts or resumes: as above.
	POINT_GO_RUN = FIRST_POINT_OF(FEATURE_GO),
	POINT_GO_BACK,         // from a system stack: likewise
	POINT_GO_CALLBACK,     // from C: likewise
	POINT_GO_CALLBACK_END, // back to C: the new sp
	POINT_GO_CALL_C,       // likewise
	POINT_GO_SYSTEM,       // to the thread's system stack, on the goroutine's behalf: likewise
	POINT_GO_LEAVE,        // to the scheduler
	POINT_GO_STOPPED,      // the same, to wait for the collector
	POINT_GO_STATUS,       // the id, the old and new status, and the wait reason
	POINT_GO_SYSCALL,
	POINT_GO_SYSCALL_END,
	POINT_GO_CREATE,   // captures the g; the agent writes its id, start and creator, and its labels
	POINT_GO_LABELS,   // captures them; the agent writes whether the goroutine is now muted, and their text
	POINT_GO_EXIT,     // tells the agent; the recorder ignores it
	POINT_GO_RESUME,   // only for the agent: asyncPreempt is about to return
	POINT_GO_TOO_MANY, // from the agent: it has no room to remember a chosen goroutine
	// From the agent: a request to preempt arrived. The pc, the word at the sp, and the frames' return addresses.
	POINT_GO_SIGNAL,
	POINT_GO_PREEMPTED, // from the agent: and succeeded

	// These are for locks. The agent adds the stack to the first four.
	POINT_GO_ACQUIRE, // a semaphore of the runtime's
	POINT_GO_RELEASE,
	POINT_GO_PARK,      // the lock that it will release
	POINT_GO_HAND_OVER, // a channel
	POINT_GO_WAIT_END,  // no value, as for the next
	POINT_GO_PARK_END,

	// Plus an enum gc_step. Those that are about another goroutine have its id.
	POINT_GC,
};

_Static_assert(POINT_GC + GC_PREEMPTED < FIRST_POINT_OF(FEATURE_GO + 1), "they fit in the feature's range");

static inline bool go_point_is_of_lock(uint32_t point)
{
	return point >= POINT_GO_ACQUIRE && point <= POINT_GO_PARK_END;
}
