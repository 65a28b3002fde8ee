// Agent code: turns the registers that gate.S saved into calls of the agent's portable parts. gate.S calls these.
#pragma once

#include "protocol/state.h"

// Returns GATE_RESUME, GATE_SIGRETURN, or the area of a child to create.
uint64_t gate_serve(struct agent_thread *thread);
void gate_finish_parent(struct agent_thread *thread, struct agent_thread *child, long result);
void gate_finish_child(struct agent_thread *thread);
