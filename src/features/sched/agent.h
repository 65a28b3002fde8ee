// For the gate: what happens to a system call that `record --sched` follows, besides its two points.
#pragma once

#include "protocol/state.h"

// A signal's handler is about to run.
void waits_note_signal(struct agent_thread *thread);
// These two surround the creation of a child, in the parent. `waits` says that it sleeps until the child execs or ends.
void waits_begin_spawn(struct agent_thread *thread, uint64_t number, bool waits, uint64_t pc);
void waits_end_spawn(struct agent_thread *thread);
