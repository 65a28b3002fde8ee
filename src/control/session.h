// What all the threads of one recording share.
//
// The main thread waits for processes to end. The drain thread writes the trace. Each traced process has a server
// thread, which answers its agent. Locks are taken in this order: the catalog's, the drain's, the session's.
#pragma once

#include "capture/drain.h"
#include "control/record.h"

struct process;

struct session {
	const struct record_options *options;
	bool kernel_clock;
	enum timing_loop sample; // that stands for the program, in measuring the probes
	struct catalog catalog;
	struct drain drain;
	struct trace_writer *file; // the sink's writer, unless it is a flight recorder's
	struct flight flight;
	struct budget budget;
	_Atomic uint32_t tickets;
	int wake_fd; // an eventfd: the list of processes, or one's state, has changed
	atomic_bool failed;

	pthread_mutex_t lock;
	VEC(struct process *) processes;
	uint64_t restore_pause_ns;
};

void session_notice(struct session *session, const char *format, ...) PRINTF_LIKE(2);
// Says what went wrong, unless the process has simply ended. Destroys the error, which may be NULL.
void session_report(struct session *session, const char *consequence, struct error *error);
// The same, when something goes untraced as a result. The trace is then incomplete.
void session_report_gap(struct session *session, const char *consequence, struct error *error);
// Asks a flight recorder for one. Takes over `cause`.
void session_ask_snapshot(struct session *session, char *cause);
// `wait_status` is that of a process that a signal has killed. The caller frees the text.
char *session_describe_death(const char *who, int wait_status);
// The main thread destroys the process once it has ended.
void session_add_process(struct session *session, struct process *process);
