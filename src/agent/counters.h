// Each thread counts calls in blocks of its own, which the recorder reads where they lie.
#pragma once

#include "agent/system.h"

// Counts a call whose probe found no page.
void counters_serve(struct agent_thread *thread, uint32_t word, uint32_t sp);
// Hands the thread's pages to the recorder.
void counters_release(struct agent_thread *thread);
// For pages that were another process's.
void counters_forget(struct agent_thread *thread);
