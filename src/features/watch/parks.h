// What turns.h is to threads, for a runtime's tasks: which of their waits may be for work, and which were long.
#pragma once

#include "base/map.h"
#include "features/watch/turns.h"
#include "model/visitor.h"

struct park {
	uint64_t key; // its task's
	struct time_span span;
	uint32_t process;
	uint32_t reason; // a text's number
};

// It starts zeroed.
struct parks {
	struct map place_by_key;
	VEC(struct park) open; // those that are not for work
	struct park long_ones[64];
	size_t long_count;
};

void parks_deinit(struct parks *parks);
void parks_begin(struct parks *parks, const struct runtime_task *task, uint64_t time_ns);
// Returns false if the task's wait was not begun here.
bool parks_end(struct parks *parks, const struct runtime_task *task, uint64_t time_ns, uint64_t long_ns,
	       struct park *ended);
// The task's longest wait within a call that has just ended. A short one may be missed.
struct time_span parks_longest_within(const struct parks *parks, uint32_t process, uint64_t task_id,
				      struct time_span call);
// When the task's wait began; or 0 if it is not in one that was begun here.
uint64_t parks_open_since_ns(const struct parks *parks, const struct runtime_task *task);
// Drops those of a process that has ended.
void parks_forget(struct parks *parks, uint32_t process);
