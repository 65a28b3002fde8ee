// The process that explains snapshots, and files them as incidents.
//
// It is apart from the recorder so that its memory, a slow disk and the user's command never hold up the recording, and
// so that its children are not taken for the program's.
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "features/watch/folder.h"
#include "features/watch/metrics.h"

struct clerk {
	pid_t pid;
	FILE *pipe;
	struct incident_counts *counts;
	atomic_bool has_died;
};

// No other thread may have been started. `on_incident` may be NULL.
struct error *clerk_start(struct clerk *clerk, struct folder *folder, const char *on_incident);
// `chunks` are all of a trace but its header. One thread at a time may call this, which waits while the clerk is busy.
void clerk_send(struct clerk *clerk, const alert_vec *alerts, const byte_vec *chunks);
// Waits until it has filed all.
void clerk_finish(struct clerk *clerk);
void clerk_deinit(struct clerk *clerk);
