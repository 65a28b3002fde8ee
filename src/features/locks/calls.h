// The calls of lock functions that a thread is in, as the recorder follows them.
#pragma once

#include "features/locks/numbering.h"

enum {
	MAX_NESTED_CALLS = 8,
	// musl's condition variables sleep on a word in the waiter's frame.
	LARGEST_WAITER_FRAME = 512,
	ALLOCATION = LOCK_KIND_COUNT, // as the kind of a call
};

// A call of a function that takes a lock, or waits for something else. A signal handler may nest another.
struct lock_call {
	uint64_t address; // for an allocation, the size
	uint64_t mutex;   // that a condition variable will take again, or 0
	uint32_t sp, stack;
	uint8_t kind, flags; // enum lock_kind, and the flags of an enum lock_step
};

struct lock_thread {
	struct lock_call calls[MAX_NESTED_CALLS];
	uint32_t call_count;
	uint32_t new_context;        // the stack of the POINT_LOCK that comes next, or 0
	struct map stack_by_context; // by caller and stack pointer
	uint64_t last_unlocked;
};

static inline struct lock_thread *lock_thread_of(const struct transcriber *at)
{
	return FEATURE_STATE(at->thread, FEATURE_LOCKS, lock_thread);
}

static inline bool sees_only_waits(const struct transcriber *at)
{
	return at->sink->outline.start.features & RECORDED_ONLY_WAITS;
}

// Or NULL.
static inline const struct lock_call *innermost_call(const struct lock_thread *thread)
{
	return thread->call_count ? &thread->calls[thread->call_count - 1] : NULL;
}

// Makes the event a step that only says where its task was.
static inline void lock_step_of_none(struct point_event *event, uint32_t step, uint32_t stack)
{
	event->kind = EVENT_LOCK;
	event->detail = step;
	event->value = OBJECT_AND_STACK(NO_INDEX, stack);
}

// Makes the event a step of that lock, unless it is NO_INDEX.
static inline void lock_step(struct point_event *event, uint32_t step, uint32_t lock, uint32_t stack)
{
	if (lock == NO_INDEX)
		return;
	event->kind = EVENT_LOCK;
	event->detail = step;
	event->value = OBJECT_AND_STACK(lock, stack);
}
