// Lets the recorder change probes without stopping the threads that are in system calls.
//
// A thread sets `at_rest` before such a call. Before it runs any more of the program, it clears that and then tests
// `is_barred`. The recorder sets `is_barred` and then tests `at_rest`. So a thread that it finds at rest will wait.
#pragma once

#include "agent/system.h"

// Returns once the thread may run the program's code, or act for it. It writes no event.
void barrier_pass(struct probe_state *probe);
// The same, for a thread that is in no other probe. It notes any wait.
void barrier_serve(struct agent_thread *thread);
