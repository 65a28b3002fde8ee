// Tells the trace which probes were live when.
//
// Each time that control changes a process's probes, an epoch begins: a batch of changes with one time. Any thread may
// add one, without the drain's lock, so a paused program never waits for the drain.
#pragma once

#include "capture/sink.h"
#include <pthread.h>

struct probe_change {
	uint32_t id; // of the function
	uint8_t to;  // enum demotion
};

typedef VEC(struct probe_change) probe_change_vec;

struct pending_change {
	struct probe_change change;
	uint32_t process;
	uint64_t kernel_ns;
	bool at_load;
};

struct epochs {
	pthread_mutex_t lock; // for `pending`; taken after any other
	VEC(struct pending_change) pending;
	byte_vec furthest; // for each of the trace's functions, the furthest enum demotion that it tells of
};

void epochs_init(struct epochs *epochs);
void epochs_deinit(struct epochs *epochs);
// These take effect now. `at_load` says that the code has not run yet, so only news to the whole trace matters.
void epochs_add(struct epochs *epochs, uint32_t process, const probe_change_vec *changes, bool at_load);
// Puts them into the trace, which must happen before any later event is read. The drain's lock is held.
void epochs_write(struct epochs *epochs, struct sink *sink);
