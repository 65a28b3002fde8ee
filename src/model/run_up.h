// The events between where a walk starts and where its window opens. No time passes there and no call is shown, so all
// that matters is which calls are still open at the end.
#pragma once

#include "model/state.h"

// Takes the events that step_plainly() would, while they are before the window. The stack is as step_ordinary() needs
// it, but not yet announced.
void run_up_skip(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
		 struct event_run *run);
