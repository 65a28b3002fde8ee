// Each process has a server thread in the recorder. Its life also tells the agent that there is a recorder.
#pragma once

#include "control/process.h"

// Returns once the agent can see that it has a recorder. Requests are served only after server_release().
struct error *server_start(struct process *process);
void server_release(struct process *process, bool keep);
// Asks the server to look at `ended` and `must_leave`.
void server_nudge(struct process *process);
