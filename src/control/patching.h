// Carries out the plans for a process's new loads, in three stages. The catalog's lock is held.
#pragma once

#include "control/process.h"

// Maps memory for them, and removes the stubs of vanished ones.
struct error *loads_reserve(struct process *process, struct caller *caller);
// Writes to that memory. The process may run meanwhile.
struct error *loads_fill(struct process *process);
// Instead of that, forgets the loads that have been reserved, so that they are found again.
struct error *loads_unreserve(struct process *process, struct caller *caller);
// Switches to the patched code. With `freeze`, the caller is a borrowed thread; without, no thread is in that code.
struct error *loads_commit(struct process *process, struct caller *caller, struct freeze *freeze);
// All three.
struct error *loads_apply(struct process *process, struct caller *caller, struct freeze *freeze);
// After a failure, unmaps what only the recorder knows of.
void loads_abandon(struct process *process, struct caller *caller);
