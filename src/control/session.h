// What all the threads of one recording share.
//
// The main thread waits for processes to end. The drain thread writes the trace. Each traced process has a server
// thread, which answers its agent. Locks are taken in this order: the catalog's, the drain's, the session's.
#pragma once

#include "control/budget.h"
#include "control/catalog.h"
#include "control/credit.h"
#include "control/expenses.h"
#include "control/family.h"
#include "control/hooks.h"
#include "control/omissions.h"
#include "control/options.h"

struct process;

struct session {
	const struct record_options *options;
	struct recording_needs needs;
	bool kernel_clock;
	bool has_kernel_source;
	// What each process's server thread does. One process's starts that of its child, so this cannot be a plain
	// call.
	void (*serve)(struct process *process);

	struct catalog catalog;
	struct drain drain;
	struct trace_writer *file;
	struct budget *budget; // or NULL
	struct credit credit;
	struct expenses expenses;
	uint64_t reaped_before_ns; // the CPU time of the children that weft had waited for by the start
	struct family *family;     // NULL if every process is followed from its start
	_Atomic uint32_t tickets;
	int wake_fd; // an eventfd: the list of processes, or one's state, has changed
	atomic_bool failed;
	size_t told_notices; // the main thread's

	pthread_mutex_t lock; // for the rest
	VEC(struct process *) processes;
	uint64_t restore_pause_ns;
	struct omissions left_libraries;
	struct omissions left_processes; // named by the programs that started them
};

// Whether a thread's probes may be told to record nothing for a while.
static inline bool session_mutes(const struct session *session)
{
	return session->needs.chooses_tasks || session->options->selection.roots.count;
}

void session_notice(struct session *session, const char *format, ...) PRINTF_LIKE(2);
// Says what went wrong, unless the process has simply ended. Destroys the error, which may be NULL.
void session_report(struct session *session, const char *consequence, struct error *error);
// The same, when something goes untraced as a result. The trace is then incomplete.
void session_report_gap(struct session *session, const char *consequence, struct error *error);
// Says that `which` ran without probes to keep the budget. That is a gap, unless samples have seen them.
void session_report_omission(struct session *session, const char *which, bool are_several);
// Says which of the patterns, given after `option`, have matched nothing.
void session_note_misses(struct session *session, const pattern_vec *patterns, const char *option, const char *noun);
// `wait_status` is that of a process that a signal has killed. The caller frees the text.
char *session_describe_death(const char *who, int wait_status);
// The main thread destroys the process once it has ended.
void session_add_process(struct session *session, struct process *process);
