// Agent code: a handler sees the program's own addresses, and the thread still resumes where it really was.
#pragma once

#include "protocol/state.h"

// For gate.S: hides probes from the signal frame, and sets the thread up to enter the program's handler.
void gate_dispatch_signal(struct agent_thread *thread, int signal, uint64_t frame_address);
// For gate.S: the signal has interrupted the agent. After sigreturn it is pending, until the thread leaves the gate.
void gate_defer_signal(int signal, uint64_t frame_address);
// Undoes gate_dispatch_signal(), just before sigreturn. `sp` is the stack pointer at the system call.
void gate_restore_frame(struct agent_thread *thread, uint64_t sp);
