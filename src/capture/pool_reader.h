// Reads the blocks that one process's threads have filled. Except where noted, the drain's lock is held.
#pragma once

#include "capture/code_views.h"
#include "capture/sink.h"
#include "capture/supply.h"

struct stream;
struct thread_transcript;

// A process that shares the pool's memory without being one of its owner's threads.
struct guest {
	uint32_t ticket;
	pid_t pid;
	uint32_t trace_process;
	bool gone;      // it has ended, or has memory of its own
	bool unwatched; // it has set out on an exec whose outcome weft does not see
};

typedef VEC(struct slot) slot_vec;

// What a thread was doing when weft attached, as if it had written that at the start of its stream.
struct introduction {
	uint32_t stream, inner_tid;
	slot_vec slots; // the last has their time
};

struct pool_reader {
	struct pool_control *control; // any thread may use this
	struct supply supply;
	struct code_views code;

	pid_t pid;
	uint32_t inner_pid; // as the process numbers itself
	bool is_execing;    // so /proc may show the next program's name
	uint64_t cpu_ns;
	// On the kernel's clock, when the process was seen to have ended; or 0. Needs no lock.
	_Atomic uint64_t ended_ns;

	pthread_mutex_t newcomers_lock; // taken after any other
	VEC(struct introduction) newcomers;

	VEC(struct stream *) streams; // oldest first
	VEC(struct guest) guests;
	size_t guests_kept; // by the last look for those that have gone
	uint32_t counter_pages;
	uint64_t senseless; // slots and blocks
};

// Takes over `fd`. Needs no lock.
struct error *pool_reader_create(int fd, uint64_t size, pid_t pid, enum supply_terms terms, struct pool_reader **out);
void pool_reader_destroy(struct pool_reader *reader);
// Takes over the slots. The thread is stopped, and has written none. Needs no lock.
void pool_reader_introduce(struct pool_reader *reader, struct introduction introduction);

// The part of a block that has not been read.
struct unread {
	uint64_t first_ticks, slots;
	bool is_sealed;
};

typedef VEC(struct unread) unread_vec;

// Takes note of the blocks that threads have begun, and appends what waits in all of them.
void pool_reader_collect(struct pool_reader *reader, struct sink *sink, unread_vec *unread);
// Reads their events up to `until_ticks`, which is not after the clock's latest sample. Returns how many blocks that
// emptied.
size_t pool_reader_drain(struct pool_reader *reader, struct sink *sink, uint64_t until_ticks);
// Gives the flight's preview every event that it has not had, and leaves them to be drained.
void pool_reader_preview(struct pool_reader *reader, struct sink *sink);
// Reads the pages of counters that are still in use.
void pool_reader_count(struct pool_reader *reader, struct sink *sink);
// Asks the kernel what its threads are called now: all of them, or only the one with this id if that is not 0.
void pool_reader_read_names(struct pool_reader *reader, struct sink *sink, pid_t tid);
// Of one of its streams.
struct thread_transcript *pool_reader_thread(const struct pool_reader *reader, size_t index);
// Whether that thread has filled its last block and taken no other, as when it drops events.
bool pool_reader_lacks_block(const struct pool_reader *reader, size_t index);
// The CPU time that the process has used since the last call.
uint64_t pool_reader_take_cpu_ns(struct pool_reader *reader);
// After the last drain.
void pool_reader_finish(struct pool_reader *reader, struct sink *sink, enum end_reason reason);
// The real pid of a guest, or of the owner for ticket 0. Returns 0 for an unknown ticket.
pid_t pool_reader_pid(const struct pool_reader *reader, uint32_t ticket);
