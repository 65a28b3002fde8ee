// Runs a process's seccomp filters on the system calls that weft would make in it, before any is made.
#pragma once

#include "target/remote.h"

// The name of the first call that is not allowed, or NULL.
struct seccomp_verdict {
	const char *needed_always;
	const char *needed_for_sleeps, *needed_for_values;
	bool forbids_names;            // the recorder can do without asking for them that way
	bool forbids_deferring;        // the calls by which a thread sends itself a signal again
	bool forbids_examining;        // what a descriptor is, and what a socket is connected to
	bool forbids_shortcuts;        // the calls by which an agent gets along without the recorder, under a budget
	const char *needed_to_connect; // only to start tracing a process, such as a child
};

// Adds a filter that the process is about to install. `address` is its struct sock_fprog, or 0 for strict mode.
void seccomp_judge_new(const struct remote *remote, uint64_t address, struct seccomp_verdict *verdict);
// Judges the filters that a stopped tracee has already. Fails if they cannot be read.
struct error *seccomp_judge_existing(pid_t tid, struct seccomp_verdict *verdict);
