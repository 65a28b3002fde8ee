// What the agent asks of the probe before a system call under a budget. The machine's folder implements this.
#pragma once

#include "arch/machine.h"
#include "base/util.h"

// The probe has just come to the agent. Notes that, so that the next such call is less likely to.
void syscall_probe_note_visit(struct probe_state *probe, uint64_t ticks);
