// Rewrites the probes of a running process. The edits are worked out first, so that no lock is held while it is paused.
#pragma once

#include "control/process.h"

// A part of the process's memory, and where in `bytes` its new contents lie.
struct edit {
	uint64_t address, offset, size;
};

// A function that is to be patched again, and where in `maps` the map of its stubs lies.
struct repatched {
	const struct load *load;
	uint64_t address, size, offset;
};

// It starts zeroed, but for the process.
struct revision {
	struct process *process;
	VEC(struct edit) edits;
	VEC(struct repatched) repatched;
	byte_vec bytes, maps;
	probe_change_vec changes; // for the trace
	// From the pause: how long it took, and the process's CPU time then.
	uint64_t paused_ns, cpu_ns;
};

void revision_deinit(struct revision *revision);

// Adds what takes the load's probes from one set to another. The catalog's lock is held.
void revision_add(struct revision *revision, const struct load *load, const struct probe_set *from,
		  const struct probe_set *to);
// Appends the changes that the trace must be told of, for a load that goes from one set to another.
void revision_list_changes(const struct load *load, const struct probe_set *from, const struct probe_set *to,
			   probe_change_vec *changes);
// Whether the pause would break into a system call that minds, as of a moment ago.
bool revision_would_be_noticed(const struct process *process);
// Pauses the threads that are not at rest, begins an epoch with the changes, and makes the edits. After a failure, some
// may have been made.
struct error *revision_apply(struct revision *revision);
