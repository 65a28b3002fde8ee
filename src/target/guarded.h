// Holds a thread back from its next system call. agent/guard.h gives the protocol.
#pragma once

#include "target/thread_areas.h"

// Opens the process's memory anew. Call guarded_deinit() whatever this returns.
struct error *guarded_init(struct thread_areas *areas, pid_t pid, uint64_t agent_start);
void guarded_deinit(struct thread_areas *areas);

// These two write to the process, so nothing may withdraw weft from it meanwhile.
// If this returns true, the thread begins no guarded system call until it is released. Otherwise it is not held.
bool guarded_hold(const struct thread_areas *areas, const struct thread_area *thread);
void guarded_release(const struct thread_areas *areas, const struct thread_area *thread);
// Whether a thread that was held, and is now stopped, has come to a guard meanwhile.
bool guarded_is_waiting(const struct thread_areas *areas, const struct thread_area *thread);
