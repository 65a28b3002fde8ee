// Unwinds the program's stack, for points that need to say where they were reached from.
#pragma once

#include "agent/system.h"

// Whether the module at that address has tables to unwind by.
bool stack_can_unwind(uint64_t pc);
// Stores at most MAX_STACK_FRAMES addresses, innermost first, and returns how many. All are return addresses, or one
// past an instruction.
size_t stack_capture(struct agent_thread *thread, uint64_t *pcs);
// The same for the code that a signal has interrupted.
size_t stack_capture_at(struct agent_thread *thread, uint64_t pc, uint64_t sp, uint64_t fp, uint64_t *pcs);
// Writes a point with so many values from the thread's area, and the stack after those.
void stack_write_point(struct agent_thread *thread, uint32_t word, size_t count);
