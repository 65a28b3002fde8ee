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

	// For a service that is watched for long. No thread waits for weft, and outermost calls stay timed if they can.
	bool is_vigil;
	// If set, there need be no `pids`, and the recording goes on while it has no process. It is called now and then
	// on the calling thread, and appends the processes that are to be traced. Their descendants are too.
	void (*find_processes)(const struct record_options *options, index_vec *pids);
	const char *subject; // what those are, in place of a command
	// These may be NULL too, and are called on that thread. The first takes over the error, if there is one.
	void (*on_found)(pid_t pid, struct error *error);
	void (*on_notice)(const char *text); // in place of having them in the result

	// Called on the calling thread once the program runs traced.
	void (*on_started)(const struct record_options *options, struct attachment attachment);
	progress_callback *on_progress;      // or NULL. One thread at a time calls it
	debug_file_finder *fetch_debug_file; // or NULL. Called on the calling thread, once the program has been left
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
