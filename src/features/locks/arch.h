// What the agent asks of the probe at the entry of a function that takes a lock.
//
// That probe hashes its caller and its depth, which are the context, and comes to the agent only if the thread has not
// met that hash lately, or has no room for the event.
#pragma once

#include "arch/machine.h"
#include "base/util.h"

struct lock_entry {
	uint64_t lock, return_address;
	bool is_new_context;
};

// Also remembers the context and the lock, as the probe would have.
struct lock_entry lock_probe_enter(struct probe_state *probe);
// Makes every context new.
void lock_probe_forget(struct probe_state *probe);
