// The point probes: places other than a call's entry and exit that write an event, with values that they captured.
#pragma once

#include <stdbool.h>

// The values of a switch to a goroutine's stack. Switches to a system stack have only the first.
enum switched_value {
	SWITCHED_SP,
	SWITCHED_ID,
	SWITCHED_STACK_TOP,
	SWITCHED_TASK, // the g; only for the agent
};

// Each is followed by its values.
enum point_id {
	POINT_GO_RUN,          // a goroutine starts or resumes: as above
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
	POINT_GO_CREATE,    // captures the g; the agent writes its id, start and creator, and its labels
	POINT_GO_LABELS,    // captures them; the agent writes whether the goroutine is now muted, and their text
	POINT_GO_EXIT,      // tells the agent; the recorder ignores it
	POINT_GO_RESUME,    // only for the agent: asyncPreempt is about to return
	POINT_GO_TOO_MANY,  // from the agent: it has no room to remember a chosen goroutine
	POINT_GO_SIGNAL,    // from the agent: a request to preempt arrived. The pc, the word at the sp, and the frames'
			    // return addresses
	POINT_GO_PREEMPTED, // from the agent: and succeeded
	// The rest are for locks and sleeps. Those that go to the agent have the stack after their values.
	POINT_SYSCALL,        // its number and two arguments; the agent adds how often the thread has slept
	POINT_SYSCALL_END,    // its result; likewise, but without a stack
	POINT_SYSCALL_SIGNAL, // from the agent: a handler is about to run. How often the thread has slept
	POINT_LOCK,           // from the agent, before a WORD_LOCK in a new context
	POINT_LOCK_RESULT,    // of that, or of one of the next five
	POINT_ALLOCATE,       // the size
	POINT_ALLOCATE_MANY,  // the size of each, and how many
	POINT_CONDITION,      // the condition variable and the mutex
	POINT_JOIN,
	POINT_BARRIER, // its address, as for the rest
	POINT_UNLOCK,
	POINT_RENEW,
	POINT_GO_ACQUIRE, // a semaphore of the runtime's
	POINT_GO_RELEASE,
	POINT_GO_PARK,      // the lock that it will release
	POINT_GO_HAND_OVER, // a channel
	POINT_GO_WAIT_END,  // no value, as for the next
	POINT_GO_PARK_END,
	// Plus an enum gc_step. Those that are about another goroutine have its id.
	POINT_GC,
};

enum lock_operation {
	LOCK_OF_MUTEX,
	LOCK_OF_WRITER,
	LOCK_OF_READER,
	LOCK_OF_SEMAPHORE,
	LOCK_OF_MASK = 3,
	LOCK_TRIES = 4,
	LOCK_SHOWS_STATE = 8, // its first word is 0 when it is free
};

static inline bool point_has_stack(enum point_id point)
{
	return point == POINT_SYSCALL || point == POINT_LOCK ||
	       (point >= POINT_GO_ACQUIRE && point <= POINT_GO_HAND_OVER);
}
