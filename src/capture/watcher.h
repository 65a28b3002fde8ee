// Sees the calls as they are recorded, in place of a file. One thread at a time calls it.
#pragma once

#include "model/calls.h"

struct watcher {
	struct call_visitor visitor;
	// Functions are numbered in the order of these calls.
	void (*introduce)(struct watcher *watcher, const char *symbol, const char *module);
	void (*demote)(struct watcher *watcher, uint32_t function, enum demotion to);
	// `function` is the innermost, or NO_INDEX if that is unknown. `flags` are from enum sample_flag.
	void (*sample)(struct watcher *watcher, uint32_t function, uint64_t ns, unsigned flags);
	// The visitor has had every call that ended by then.
	void (*catch_up)(struct watcher *watcher, uint64_t time_ns, uint64_t lost_events);
	int stop_fd; // the recording ends once this can be read
};
