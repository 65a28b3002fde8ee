// Keeps the recorder from interrupting a thread in a system call, which could cut the call short.
//
// The thread sets `in_syscall` and then tests `is_held`. The recorder sets `is_held` and then tests `in_syscall`. So at
// least one sees the other's flag, and then the thread waits or the recorder leaves it alone.
#pragma once

#include "agent/system.h"

// Returns once a system call is safe, as it stays until guard_leave(). A guard's probe does the same by itself.
void guard_enter(struct agent_thread *thread);

static inline void guard_leave(struct probe_state *probe)
{
	probe->in_syscall = 0;
}
