// The steps by which a process comes to be traced, and their order after an exec or a fork.
#pragma once

#include "control/process.h"

// Each of these starts tracing a process, and gives it to the session.
// The tracee is stopped just after exec, and runs on afterwards, traced or not. `before` is NULL for the command,
// which is killed if it cannot be traced.
struct error *process_follow_exec(struct session *session, pid_t pid, const struct process *before);
// The tracee is stopped at birth, with its parent's probes. It too runs on.
struct error *process_follow_fork(const struct process *parent, pid_t pid);

// Their steps, in order. To prepare and activate, the catalog's lock is held and the loads are planned.
// Refuses a process that probes would harm.
struct error *process_check(const struct process *process, const struct freeze *freeze);
// Maps the agent, the pool and room for stubs, through a stopped thread. The process does not yet depend on them.
struct error *process_prepare(struct process *process, pid_t tid);
// Starts the recorder's side. The process need not be stopped.
struct error *process_connect(struct process *process, pid_t tid);
struct error *process_activate(struct process *process, struct freeze *freeze);
// After a failed step, puts the process back as it was.
void process_undo(struct process *process, struct freeze *freeze);
// Gives the process to its server thread and the session or, given an error, destroys it and returns that.
// It must be no thread's tracee by then, since the server may need to seize it at once.
struct error *process_hand_over(struct process *process, struct error *error);
