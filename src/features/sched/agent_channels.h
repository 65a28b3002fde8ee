// Agent code: finds out what a system call read from, wrote to or waited for.
#pragma once

#include "agent/system.h"

// The call has just returned, and its end has been written.
void channels_note(struct agent_thread *thread, uint32_t number);
