// What gate.S calls, and offers.
#pragma once

#include "agent/state.h"

uint64_t gate_serve(struct agent_thread *thread);
void gate_finish_parent(struct agent_thread *thread, struct agent_thread *child, long result);
void gate_finish_child(struct agent_thread *thread);
// Hides probes from the signal frame at `frame`, and sets the thread up to enter the program's handler.
void gate_dispatch_signal(struct agent_thread *thread, int signal, uint64_t frame);
// Undoes that, just before sigreturn. `sp` is the stack pointer at the system call.
void gate_restore_frame(uint64_t sp);
_Noreturn void gate_exit_thread(_Atomic uint32_t *in_use, uint64_t status);
