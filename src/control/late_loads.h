// Keeps account of the libraries that a process has loaded without a word, and patches those that stay. Both are for
// its server thread.
#pragma once

#include "control/process.h"

// Tells the agent whether the budget can pay for a library now, and the trace of those that it has not.
void late_loads_settle_accounts(struct process *process);
// Pauses the process if some have stayed long enough. Fails if it cannot stay traced.
struct error *late_loads_patch(struct process *process);
