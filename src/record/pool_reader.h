// The recorder's side of one process's pool: it supplies empty blocks and reads filled ones.
// Except where noted, the drain's lock is held.
#pragma once

#include "record/transcribe.h"

struct stream;

// A process that shares the pool's memory without being one of its owner's threads.
struct guest {
	uint32_t ticket;
	pid_t pid;
	uint32_t trace_process;
};

struct pool_reader {
	int fd;
	uint8_t *memory;
	struct pool_control *control;             // any thread may use this
	uint32_t capacity, allocated, free_count; // in blocks
	uint8_t lent[POOL_MAX_BLOCKS];            // free, or taken and not yet announced
	bool may_wait;
	unsigned starved_rounds;
	pid_t pid;
	uint32_t trace_process;
	VEC(struct stream *) streams; // oldest first
	VEC(struct guest) guests;
	struct code_views code;
	uint64_t senseless;
};

// Takes over `fd`. Needs no lock.
struct error *pool_reader_create(int fd, uint64_t size, pid_t pid, bool may_wait, struct pool_reader **out);
void pool_reader_destroy(struct pool_reader *reader);
// The part of a block that has not been read.
struct unread {
	uint64_t first_ticks, slots;
};

typedef VEC(struct unread) unread_vec;

// Takes note of the blocks that threads have begun, and appends what waits in all of them.
void pool_reader_collect(struct pool_reader *reader, struct sink *sink, unread_vec *unread);
// Reads their events up to `until_ticks`, which is not after the clock's latest sample. Returns how many blocks that
// emptied.
size_t pool_reader_drain(struct pool_reader *reader, struct sink *sink, uint64_t until_ticks);
// Lets the pool grow to no more than `size`, or what it has already. Returns that size.
uint64_t pool_reader_limit(struct pool_reader *reader, uint64_t size);
// After the last drain.
void pool_reader_finish(struct pool_reader *reader, struct sink *sink, enum end_reason reason);
// The real pid of a guest, or of the owner for ticket 0. Returns 0 for an unknown ticket.
pid_t pool_reader_pid(const struct pool_reader *reader, uint32_t ticket);

// A futex in memory that another process shares.
void futex_wake_all(_Atomic uint32_t *word);
void futex_wait(_Atomic uint32_t *word, uint32_t value, uint64_t limit_ns);
