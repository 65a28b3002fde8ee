// Asks the recorder for help, and runs the system calls that it needs meanwhile.
#pragma once

#include "agent/system.h"

// Returns the recorder's answer, or 0 if there is no recorder.
uint64_t mailbox_ask(struct agent_thread *thread, enum request request, uint64_t first, uint64_t second);
