// What control asks of features.
#pragma once

#include "base/error.h"
#include "base/feature.h"
#include "capture/arch.h"
#include "probes/selection.h"
#include <sys/types.h>

struct capture_settings;
struct finding;
struct found_sleeper;
struct load;
struct process;
struct session;

// What the features' settings mean for the recording as a whole.
struct recording_needs {
	uint64_t recorded;  // flags for the trace's start record
	bool chooses_tasks; // probes must be able to mute the others
	bool stacks;        // they are unwound through any module, so every module's names are wanted
	bool every_process; // each is to be followed from its start, whatever the budget
	bool guards;        // threads are stopped one by one, between their system calls; `begin` may set this
	bool switches;      // the kernel's, if it allows that
	// The agent will do these, which a seccomp filter may forbid.
	bool counts_sleeps, reads_memory;
	bool examines_files;          // it asks what descriptors are, unless a filter forbids that
	enum timing_loop timing_loop; // that stands for the program, in measuring the probes
};

// Any may be NULL. The catalog's lock is held for those that take a process.
struct control_hooks {
	void (*add_needs)(const struct selection *selection, struct recording_needs *needs);
	// The trace is about to begin, and no process has been touched.
	struct error *(*begin)(struct session *session, struct capture_settings *capture);
	// Its line in `doctor`.
	struct finding (*check)(void);
	// Whether the module holds a runtime that schedules tasks of its own.
	bool (*has_runtime)(const struct binary *binary);

	// These four follow a module into a process.
	// It has been found, and its plan may still change. `tid` is any live thread.
	void (*admit)(struct process *process, pid_t tid, struct load *load);
	// The drain is being told of the new modules, before any of their probes runs.
	void (*announce)(struct process *process);
	// Its stub area has been written, with the feature's table.
	struct error *(*fill)(struct process *process, struct load *load);
	// Its patches are live.
	struct error *(*commit)(struct process *process, struct load *load);

	// Describes what a running process has already: once before its probes are live, and once after.
	void (*survey)(struct process *process, bool traced);
	// Makes up for the probes that such a thread has missed. It is stopped.
	struct error *(*meet_sleeper)(const struct found_sleeper *sleeper);
	// Adds notices about the recording as a whole, once every process has gone.
	void (*finish)(struct session *session);
};
