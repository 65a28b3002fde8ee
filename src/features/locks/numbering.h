// Numbers the locks and stacks that events refer to. The drain's lock is held.
#pragma once

#include "capture/code_views.h"
#include "capture/sink.h"

// The trace's number for the stack, plus one. `pcs` are return addresses, innermost first.
uint32_t stacks_number(struct sink *sink, struct code_views *code, const uint64_t *pcs, size_t count);
// The raw name of the function that `pc` returns to, or "".
const char *stacks_name_at(const struct code_views *code, uint64_t pc);

// Forgets the process's locks whose numbers have been freed.
void locks_catch_up(const struct lock_table *table, struct code_views *code);

// `map` is one of the process's. The lock counts as used.
static inline uint32_t locks_look_up(struct sink *sink, struct code_views *code, const struct map *map,
				     uint64_t address)
{
	if (LIKELY(!sink->flight))
		return map_get(map, address);
	if (code->lock_sweeps != sink->locks.sweeps)
		locks_catch_up(&sink->locks, code);
	uint32_t lock = map_get(map, address);
	if (lock != NO_INDEX)
		sink->locks.known.items[lock].segments_begun = sink->flight->begun;
	return lock;
}

// For a number that was good after so many sweeps. If it still is, the lock counts as used.
static inline bool locks_keep(struct sink *sink, uint32_t lock, uint32_t sweeps)
{
	struct known_lock *known = &sink->locks.known.items[lock];
	bool is_same = !known->is_free && known->sweeps <= sweeps;
	if (is_same && sink->flight)
		known->segments_begun = sink->flight->begun;
	return is_same;
}

// NO_INDEX if none is known at the address.
static inline uint32_t locks_find(struct sink *sink, struct code_views *code, uint64_t address)
{
	return locks_look_up(sink, code, &code->lock_by_address, address);
}

// A lock of another kind at the same address is forgotten. `stack` is where it is being used.
uint32_t locks_obtain(struct sink *sink, struct code_views *code, uint64_t address, enum lock_kind kind,
		      uint32_t stack);
// Names those that are variables. This reads debug files, so it comes last.
void locks_write_names(struct sink *sink);
// For a flight recorder, after that and the frames: writes the locks as they are numbered now.
void locks_write_records(const struct sink *sink, struct trace_writer *writer);
