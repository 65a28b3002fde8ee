// Names snapshots and writes them to their files, in order, on threads that hold no lock. So neither a slow disk nor
// large debug files stall a traced process.
// One thread at a time may use a queue. A zeroed one is empty.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/bytes.h"
#include "base/error.h"
#include "naming/naming.h"

// Told the outcome of a snapshot. It takes over the error.
typedef void snapshot_callback(const char *path, const char *cause, struct error *error);

struct snapshot {
	char *path, *cause;
	struct error *error; // in making the chunks, or NULL
	byte_vec chunks;     // all of the file but its header
	byte_vec records;    // those of the chunks that naming needs
	module_files_vec files;
	snapshot_callback *report;
	// In place of a path and a report: it gets the snapshot, and takes over its error and the context.
	void (*deliver)(const struct snapshot *snapshot, void *context);
	void *context;
};

struct snapshot_queue {
	pthread_t newest; // which joins the one before it
	bool has_thread;
	atomic_uint unwritten;
};

// Each one that waits holds its bytes in memory.
bool snapshot_queue_is_full(const struct snapshot_queue *queue);
// Takes over all that the snapshot holds.
void snapshot_queue_add(struct snapshot_queue *queue, struct snapshot snapshot);
// Waits until all are written.
void snapshot_queue_finish(struct snapshot_queue *queue);
