// A snapshot's last chunk, which ends each thread as it stands. Without it, a wait that is still going on would not be
// in the snapshot at all. The drain's lock is held, and every event has been read and flushed.
#pragma once

#include "capture/pool_reader.h"
#include "capture/transcript.h"

// For the features' hook. It is of one process.
struct standing;

// Appends the chunk, and returns its number of events. The recording goes on as if that had not been.
uint64_t standing_write(struct sink *sink, struct pool_reader *const *readers, size_t count, byte_vec *chunks);
// Appends to the return addresses of the thread that has this area, and returns how many values there are then.
typedef size_t stack_extender(const struct code_views *code, uint64_t area, uint64_t *values, size_t count);

// Unwinds a thread that is in a system call which the agent has not seen, and whose probe had this stack pointer.
// Returns how many values it has stored, which may be none.
size_t standing_stack(struct standing *standing, const struct transcriber *at, uint32_t sp, stack_extender *extend,
		      uint64_t values[MAX_EVENT_VALUES]);
