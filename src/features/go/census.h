// Lists the goroutines of a process that weft has attached to. The process runs meanwhile, so what is read may be
// stale.
#pragma once

#include "control/process.h"

// Writes them to the trace; with their states if it is `traced` by now.
void go_take_census(struct process *process, bool traced);
