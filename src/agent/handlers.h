// Keeps the program's signal handlers, while the kernel is given signal_entry.
//
// A thread in the agent blocks every signal but those that the program ignores. The kernel drops an ignored signal only
// if the thread that it is meant for has not blocked it. Otherwise it wakes another thread, whose system call then ends
// early. So a handler that is installed while a thread is in the agent can interrupt it, and that signal is deferred.
#pragma once

#include "agent/system.h"

// Does what rt_sigaction does, but has the kernel call signal_entry first.
long handlers_exchange(struct agent_thread *thread, int signal, uint64_t action_address, uint64_t old_address,
		       uint64_t mask_size);
uint64_t handlers_get(const struct agent_thread *thread, int signal);
// Gives the thread this copy of its table.
void handlers_move(struct agent_thread *thread, struct handler_table *table);
// Makes a signal that this thread has just been given pending again. The caller keeps it blocked.
void handlers_defer(int signal, const void *information);
// From now on no signal interrupts the agent, since none could be deferred.
void handlers_block_all(struct agent_thread *thread);
