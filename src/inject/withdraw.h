// Takes weft out of a process, and leaves it running its original code.
// It needs only what is in the process, so it also serves one whose recorder was killed.
#pragma once

#include "inject/agent_link.h"
#include "inject/freeze.h"

struct withdrawal {
	const struct remote *remote;
	const struct agent_link *agent;
	// All optional, for a recorder that is still there.
	void (*meanwhile)(void *context); // answers threads that wait in the agent
	void (*when_stopped)(void *context, uint64_t unreported_lost);
	// Undoes a module's patches one by one, which spares other changes to its code. Returns whether it could.
	bool (*unpatch)(void *context, uint64_t code_start);
	void *context;
};

// Stops the process for the purpose. `*paused_ns` says for how long.
struct error *withdraw(struct withdrawal *withdrawal, uint64_t *paused_ns);
// For a process that is stopped already, with no thread busy in the agent.
struct error *withdraw_frozen(const struct withdrawal *withdrawal, struct freeze *freeze);
