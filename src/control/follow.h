// Follows a thread through one fork or exec. ptrace is used for that system call alone.
#pragma once

#include "control/process.h"

// These run on the server thread, for a request from thread `tid` of process `pid`.
// Unless the agent `insists`, the child may be left alone to keep the budget. So may the program of an exec.
void follow_spawn(struct process *process, pid_t pid, pid_t tid, uint64_t clone_flags, bool insists);
// Once the process has ended or run another program, names the children that go on in its memory.
void follow_abandon_sharers(struct process *process);
// Tells the agent which children the budget cannot pay for now, and the session of those that it has left alone.
void follow_settle_accounts(struct process *process);
// Returns whether the exec happened.
bool follow_exec(struct process *process, pid_t pid, pid_t tid, int folder_fd, uint64_t path_address);
