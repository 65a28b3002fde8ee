// What the agent asks of the probe before a system call under a budget. The machine's folder implements this.
#pragma once

#include "arch/machine.h"
#include "base/util.h"

// The probe has just come to the agent. Notes that, so that the next such call is less likely to.
void syscall_probe_note_visit(struct probe_state *probe, uint64_t ticks);

struct finished_syscall {
	uint64_t arguments[3];
	int64_t result;
};

// At the point after it.
struct finished_syscall syscall_probe_read_end(const struct probe_state *probe);
// Whether the call with this number waits for any of several descriptors, and returns how many are ready.
bool syscall_polls(uint32_t number);
