// What a process's server thread does: it answers the agent, keeps the probes as they should be, and takes them out.
#pragma once

#include "control/process.h"

// Returns when the process has ended, run another program, or been restored.
void requests_serve(struct process *process);
