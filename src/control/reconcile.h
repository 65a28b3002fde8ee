// The one owner of which probes are live.
//
// The catalog says which mode each function should have, and each load knows which it has. This makes the second match
// the first, and begins an epoch in the trace each time.
#pragma once

#include "control/process.h"

// Gives the reserved loads the probes that they are to start with. The catalog's lock is held.
void reconcile_new_loads(struct process *process);
// On the server thread: changes the running process's probes if it is behind the budget's decisions, and runs any
// burst that the budget wants of it.
struct error *reconcile(struct process *process);
