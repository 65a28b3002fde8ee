// What the agent asks of the machine.
#pragma once

#include "protocol/state.h"

// The address, in the program's own code, of the probe that has sent the thread to the agent; or 0.
uint64_t gate_original_pc(const struct probe_state *probe);
// Releases the thread's area and ends the thread, with no use of a stack in between.
_Noreturn void gate_exit_thread(_Atomic uint32_t *in_use, uint64_t status);
