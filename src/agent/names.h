// Tells the recorder what threads are called. It cannot ask the kernel itself once they have ended.
#pragma once

#include "agent/system.h"

// Does what prctl(PR_SET_NAME) does. Only if agent_may_ask_names().
long names_set_own(struct agent_thread *thread, uint64_t address);
// Before the thread ends,
void names_note_own(struct agent_thread *thread);
// and before its process does.
void names_note_all(struct agent_thread *thread);
