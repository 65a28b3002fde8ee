// What a recording is asked to do, and what came of it.
#pragma once

#include "capture/capture.h"
#include "probes/selection.h"

enum clock_choice {
	CLOCK_CHOICE_AUTO,
	CLOCK_CHOICE_TSC,
	CLOCK_CHOICE_KERNEL
};

// How attaching went.
struct attachment {
	size_t process_count;
	uint64_t paused_ns; // the longest pause of any
};

struct record_options {
	const char *output;
	char *const *command; // or NULL, with `pids`
	index_vec pids;
	bool children; // also the descendants that those have already
	struct selection selection;
	uint64_t duration_ns; // 0 for no limit
	enum clock_choice clock;
	int kernel; // an enum kernel_kind, or -1 for the best that is allowed
	bool precise, trust_seccomp;
	double budget_percent; // each of these is 0 if it is not wanted
	uint64_t min_duration_ns, flight_size;
	struct watcher *watcher;
	// Called on the calling thread once the program runs traced.
	void (*on_started)(const struct record_options *options, struct attachment attachment);
	progress_callback *on_progress; // or NULL. One thread at a time calls it
	// Called on a thread of the drain's.
	snapshot_callback *on_snapshot;
};

struct record_result {
	int exec_errno; // why the command could not be run, or 0
	bool command_ended;
	int wait_status;
	struct capture_result captured;
	uint64_t functions_selected, functions_traced, file_size;
	uint64_t restore_pause_ns; // 0 if nothing was left to restore
	uint64_t planning_ns;
};
