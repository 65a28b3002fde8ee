// Sees the system calls that weft must know of before they happen, but for those that create a child.
#pragma once

#include "agent/system.h"

// Returns true, with the call's result, if it has been made here and the program's own is to be left out.
bool syscalls_serve(struct agent_thread *thread, uint32_t number, const uint64_t arguments[5], long *result);
