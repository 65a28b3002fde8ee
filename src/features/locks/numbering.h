// Numbers the locks that events refer to, and writes their records. The drain's lock is held.
#pragma once

#include "capture/transcript.h"
#include "features/locks/format.h"

// These take or give the trace's number, and NO_INDEX for none. A lock that one returns counts as used.

uint32_t locks_find(const struct transcriber *at, uint64_t address);
// A lock of another kind at the same address is forgotten. `stack` is where it is being used.
uint32_t locks_obtain(const struct transcriber *at, uint64_t address, enum lock_kind kind, uint32_t stack);
// The next lock at that address is another.
void locks_forget(const struct transcriber *at, uint64_t address);
enum lock_kind locks_kind(const struct transcriber *at, uint32_t lock);

// A lock's futex need not be at its start.
void locks_note_futex(const struct transcriber *at, uint64_t futex, uint32_t lock);
uint32_t locks_find_futex(const struct transcriber *at, uint64_t futex);

// A flight recorder gives a lock's number to another once its window has no event of it. This lasts across that.
struct lock_handle {
	uint32_t lock, sweeps;
};

struct lock_handle locks_hold(const struct transcriber *at, uint32_t lock);
// NO_INDEX if the number has been given up since.
uint32_t locks_recall(const struct transcriber *at, struct lock_handle handle);

// As the capture hooks of the same names.
void locks_write_names(struct sink *sink);
void locks_write_snapshot(struct sink *sink, struct trace_writer *writer);
void locks_deinit_sink(void *state);
void locks_deinit_process(void *state);
