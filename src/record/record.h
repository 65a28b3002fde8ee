// Records a command or a running process into a trace.
#pragma once

#include <sys/types.h>

#include "plan/selection.h"

enum clock_choice {
	CLOCK_CHOICE_AUTO,
	CLOCK_CHOICE_TSC,
	CLOCK_CHOICE_KERNEL
};

struct record_options {
	const char *output;
	char *const *command; // or NULL, with `pid`
	pid_t pid;
	struct selection selection;
	uint64_t duration_ns; // 0 for no limit
	enum clock_choice clock;
	int kernel; // an enum kernel_kind, or -1 for the best that is allowed
	bool precise, trust_seccomp;
	// Called on the calling thread once the program runs traced, with the longest pause that this took.
	void (*on_started)(const struct record_options *options, uint64_t paused_ns);
};

struct overhead {
	uint64_t span_ns; // from the first event to the last, of the thread that lasted longest
	uint64_t probes_ns, waiting_ns;
};

struct record_result {
	int exec_errno; // why the command could not be run, or 0
	bool started, command_ended;
	int wait_status;
	uint64_t calls, lost_events, functions_selected, functions_traced, processes, file_size;
	struct overhead busiest;   // of the thread that was slowed most
	uint64_t restore_pause_ns; // 0 if nothing was left to restore
	string_vec notices;
};

// Takes over SIGINT, SIGTERM, SIGHUP and SIGQUIT. `result` is filled in even on failure; the caller frees its notices.
struct error *record_run(struct record_options *options, struct record_result *result);
// Restores a process whose recorder was killed.
struct error *record_detach(pid_t pid, uint64_t *paused_ns);
