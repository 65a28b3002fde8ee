// Sees the program's changes to its address space before they happen, and tells the recorder of those that probes
// would not survive.
#pragma once

#include "agent/system.h"

// For a system call that is about to map, unmap or change memory.
void mappings_check(struct agent_thread *thread, uint32_t number, const uint64_t arguments[5]);
