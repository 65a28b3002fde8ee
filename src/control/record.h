// Records a command or a running process into a trace.
#pragma once

#include <sys/types.h>

#include "model/calls.h"
#include "probes/selection.h"

enum clock_choice {
	CLOCK_CHOICE_AUTO,
	CLOCK_CHOICE_TSC,
	CLOCK_CHOICE_KERNEL
};

// Sees the calls as they are recorded, in place of a file. One thread at a time calls it.
struct watcher {
	struct call_visitor visitor;
	// Functions are numbered in the order of these calls.
	void (*introduce)(struct watcher *watcher, const char *symbol, const char *module);
	void (*demote)(struct watcher *watcher, uint32_t function, enum demotion to);
	// The visitor has had every call that ended by then.
	void (*catch_up)(struct watcher *watcher, uint64_t time_ns, uint64_t lost_events);
	int stop_fd; // the recording ends once this can be read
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
	// Called on the drain's thread, and takes over the error.
	void (*on_snapshot)(const char *path, const char *cause, struct error *error);
};

struct overhead {
	uint64_t span_ns; // from the first event to the last, of the thread that lasted longest
	uint64_t probes_ns, waiting_ns;
};

struct record_result {
	int exec_errno; // why the command could not be run, or 0
	bool command_ended;
	int wait_status;
	uint64_t calls, marker_hits, lost_events, functions_selected, functions_traced, processes, file_size;
	uint64_t demoted[2];       // functions that are now counted, and unpatched
	uint64_t from_ns, to_ns;   // what the trace holds
	struct overhead busiest;   // of the thread that was slowed most
	uint64_t restore_pause_ns; // 0 if nothing was left to restore
	uint64_t planning_ns;
	string_vec notices;
};

// Takes over SIGINT, SIGTERM, SIGHUP and SIGQUIT, and for a flight recorder SIGUSR1. `result` is filled in even on
// failure; the caller frees its notices.
struct error *record_run(struct record_options *options, struct record_result *result);
// Restores a process whose recorder was killed.
struct error *record_detach(pid_t pid, uint64_t *paused_ns);
