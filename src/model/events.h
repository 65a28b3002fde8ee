// Takes a thread's events one at a time: lets time pass, has each take effect, and tells the visitor.
#pragma once

#include "model/state.h"

void events_handle(struct walk *walk, struct thread_state *thread, const struct event *event);
// Handles the run's events while they need no other thread to catch up, which none does until `limit_ns`. Returns true
// if it has stopped at one that does, which is then in `*held`.
bool events_run(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk, struct event_run *run,
		uint64_t limit_ns, struct event *held);
