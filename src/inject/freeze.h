// Stops every thread of a process.
#pragma once

#include "inject/tracee.h"

struct frozen_thread {
	pid_t tid;
	struct cpu cpu;
	bool stopped;
};

struct freeze {
	pid_t pid;
	VEC(struct frozen_thread) threads;
	// Both optional. A thread is let run on while `is_busy` holds; `meanwhile` is called during any wait.
	bool (*is_busy)(void *context, const struct cpu *cpu);
	void (*meanwhile)(void *context);
	void *context;
};

// Call freeze_end() afterwards, even on failure.
struct error *freeze_begin(struct freeze *freeze);
void freeze_end(struct freeze *freeze);
