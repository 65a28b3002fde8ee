// Takes weft out of a process, and leaves it running its original code.
// It needs only what is in the process, so it also serves one whose recorder was killed.
#pragma once

#include "target/agent_link.h"
#include "target/freeze.h"

struct withdrawal {
	const struct remote *remote;
	const struct agent_link *agent;
	// All optional, for a recorder that is still there.
	bool (*meanwhile)(void *context); // answers a thread that waits in the agent; as in a struct freeze
	void (*when_stopped)(void *context, uint64_t unreported_lost);
	// Writes a module's own bytes over its patches, which spares other changes to its code, and also works where
	// the program has `moved` it out of its file's mapping. Clears `*done` if the file's pages are the better way.
	struct error *(*unpatch)(void *context, uint64_t code_start, bool moved, bool *done);
	void *context;
	const index_vec *known_sharers; // the processes in the same memory, for when the kernel will not tell
	bool keep_code;                 // the stubs stay mapped, since the program may hold a copy of a jump to one
};

// Stops the process for the purpose. `*paused_ns` says for how long.
struct error *withdraw(struct withdrawal *withdrawal, uint64_t *paused_ns);
struct orphan_fate {
	bool had_probes;
	uint32_t pleas; // what it was waiting to do
	uint64_t paused_ns;
};

// For a forked child that no recorder adopted. Fails with EAGAIN if the process is not that, or not yet.
struct error *withdraw_orphan(const struct remote *remote, struct agent_link agent, struct orphan_fate *fate);
// For a process that is stopped already, with no thread busy in the agent.
struct error *withdraw_frozen(const struct withdrawal *withdrawal, struct freeze *freeze);
