// Keeps the program's signal handlers, while the kernel is given signal_entry.
#pragma once

#include "agent/system.h"

// Does what rt_sigaction does, but has the kernel call signal_entry first.
long handlers_exchange(struct agent_thread *thread, int signal, uint64_t action_address, uint64_t old_address,
		       uint64_t mask_size);
uint64_t handlers_get(const struct agent_thread *thread, int signal);
