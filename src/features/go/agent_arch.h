// Agent code: Go's asynchronous preemption.
//
// Its signal handler makes the interrupted code call asyncPreempt, so the address that it was shown ends up on the
// goroutine's stack, where the collector needs it to be the original one. A probe on asyncPreempt's return then sends
// the goroutine to wherever that instruction has moved.
#pragma once

#include "agent/hooks.h"

enum preempted_place {
	PREEMPTED_PLAINLY,
	PREEMPTED_PAST_ENTRY,  // after the entry probe of the instruction that was shown
	PREEMPTED_IN_RETURN,   // it was shown as having returned, but the exit is not yet written
	PREEMPTED_UNRESUMABLE, // it could not be resumed rightly from the shown place
};

enum preempted_place preemption_locate(const struct interruption *interruption);
// At asyncPreempt's return.
void preemption_resume(struct probe_state *probe, bool past_entry);
