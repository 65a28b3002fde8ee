// Divides a thread's time into *turns*: from the end of one wait for work to the start of the next.
//
// Nothing in a system call says that it waits for work. It may be so if it is of a kind that can, such as epoll_wait,
// and unless the thread has the habit of waiting further out on its stack. Such a wait is a *lull*.
#pragma once

#include "base/vec.h"

struct time_span {
	uint64_t from_ns, to_ns;
};

static inline uint64_t span_length_ns(struct time_span span)
{
	return span.to_ns - MIN(span.from_ns, span.to_ns);
}

// A place where the thread may wait for work.
struct wait_site {
	uint32_t sp;
	uint32_t calls, sleeps, long_sleeps;
	uint8_t kind;
};

struct lull {
	struct time_span span; // it ends at UINT64_MAX while the thread is in it
	uint64_t asked_ns;     // for a read, when the thread last wrote something; or 0
};

// It starts zeroed.
struct turns {
	// What system calls have shown. They are heard of before the calls around them.
	struct wait_site sites[8];
	struct wait_site *open_site; // or NULL
	uint64_t opened_ns, wrote_ns;
	VEC(struct lull) lulls;

	// As far as the thread's calls have been seen.
	size_t passed;                  // of `lulls`
	struct lull last;               // that has been passed
	uint64_t before_last_ns;        // when the one before that ended
	struct time_span long_turns[4]; // the latest first
	uint64_t count, long_count;
};

void turns_deinit(struct turns *turns);
// `is_for_work` says of a futex that it brings work, as a condition variable does, and is no mutex.
void turns_begin_syscall(struct turns *turns, uint32_t number, uint32_t sp, bool is_for_work, uint64_t time_ns);
void turns_end_syscall(struct turns *turns, uint64_t time_ns, bool has_slept);

// Passes the lulls that have ended by then, but stops after a turn of at least `long_ns`, and returns true.
bool turns_pass(struct turns *turns, uint64_t time_ns, uint64_t long_ns);
// The turn that the thread is in at that time, or was last in, once all lulls before have been passed.
struct time_span turns_current(const struct turns *turns, uint64_t time_ns);
// Whether a call that has just ended had a lull, other than one that it had asked for by writing.
bool turns_has_lull(const struct turns *turns, struct time_span call);
// The longest part of such a call, or of an open one, that lies within one turn. A short one may be missed.
struct time_span turns_longest_within(const struct turns *turns, struct time_span call);
