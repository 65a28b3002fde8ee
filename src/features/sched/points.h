// The points that `record --sched` and `--locks` add to a module.
#pragma once

#include "probes/plan.h"

// On the system calls that can sleep. Also compiles the unwind table.
void waits_add_syscalls(struct plan *plan);
void waits_add_locks(struct plan *plan);
