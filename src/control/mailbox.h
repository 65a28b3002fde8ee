// The recorder's side of a process's mailbox, where its agent asks for help and runs system calls for it.
#pragma once

#include "control/process.h"

// A wake-up can come just before the wait for it.
#define MAILBOX_POLL_NS (100 * NS_PER_MS)

static inline struct mailbox *mailbox_of(const struct process *process)
{
	return &process->pool->control->mailbox;
}

// Waits once, and says whether the mailbox is then in the wanted state.
bool mailbox_await(struct process *process, enum mailbox_state wanted, uint64_t limit_ns);
// Lets the requesting thread go on.
void mailbox_answer(struct process *process, uint64_t answer);

// Makes system calls through the thread that is waiting for an answer.
struct agent_caller {
	struct caller caller;
	struct process *process;
	pthread_mutex_t *lock; // held by whoever makes the calls, and given up while the process does not run; or NULL
	uint64_t patience_ns;
	bool was_unlocked;
};

struct agent_caller mailbox_caller(struct process *process);
