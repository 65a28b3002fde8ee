// The point probes: places other than a call's entry and exit that write an event, with values that they captured.
#pragma once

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
	POINT_GO_EXIT,      // only for the agent
	POINT_GO_RESUME,    // likewise: asyncPreempt is about to return
	POINT_GO_TOO_MANY,  // from the agent: it has no room to remember a chosen goroutine
	POINT_GO_SIGNAL,    // from the agent: a request to preempt arrived. The pc, the word at the sp, and the frames'
			    // return addresses
	POINT_GO_PREEMPTED, // from the agent: and succeeded
	// Plus an enum gc_step. Those that are about another goroutine have its id.
	POINT_GC,
};
