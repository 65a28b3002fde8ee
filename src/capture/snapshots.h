// Writes what a flight recorder holds, when a trigger fires or when it is asked to.
#pragma once

#include "capture/pool_reader.h"
#include "capture/snapshot_queue.h"

// Why a snapshot is asked for from outside.
struct snapshot_request {
	char *cause;
	uint32_t pid; // of a process that a signal has killed, or 0
	int signal;
};

// Decides when to take snapshots, and what becomes of them, in place of triggers and numbered files.
struct snapshot_keeper {
	// Between rounds, when every event so far has been read. Either may call snapshots_ask().
	void (*review)(struct snapshot_keeper *keeper, bool is_last);
	void (*hear)(struct snapshot_keeper *keeper, struct snapshot_request request);
	// One is being taken. It sets `deliver` and `context`.
	void (*address)(struct snapshot_keeper *keeper, struct snapshot *snapshot);
};

struct snapshots {
	struct call_visitor visitor; // of the flight's preview
	struct sink *sink;
	const char *path; // their files are numbered beside it
	snapshot_callback *report;
	struct snapshot_keeper *keeper; // or NULL
	struct snapshot_queue queue;
	uint32_t count;

	char *cause;                               // why one is wanted, or NULL
	uint64_t trigger_start_ns, trigger_end_ns; // of the call that is the cause; or 0

	uint64_t shortest_trigger_ns;
	uint64_t allowed_ns, refilled_ns; // when the next may be taken; how much of the allowance is used
	uint64_t missed_triggers;
};

void snapshots_deinit(struct snapshots *snapshots);
void snapshots_watch_triggers(struct snapshots *snapshots, uint64_t shortest_trigger_ns);

// Takes over `cause`. The snapshot is taken when the limit on their rate allows.
void snapshots_ask(struct snapshots *snapshots, char *cause);
bool snapshots_are_due(const struct snapshots *snapshots);

// These two need every event to have been read and flushed.
// Takes the one that was asked for, and queues it for its file.
void snapshots_take(struct snapshots *snapshots, struct pool_reader *const *readers, size_t count);
// Appends all but the end record, whose figures it corrects.
void snapshots_write(struct sink *sink, struct trace_writer *writer, const char *cause, struct trace_end *end);
