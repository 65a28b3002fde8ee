// What locks add to a trace. Every number here is permanent.
#pragma once

#include "base/util.h"
#include "features/table.h"

#define ALLOCATION_UNIT 8
#define MAX_ALLOCATION_UNITS ((1U << 28) - 1)

enum lock_kind {
	LOCK_MUTEX = 0,
	LOCK_RWLOCK = 1,
	LOCK_SEMAPHORE = 2,
	// Only the waits for the rest can be seen.
	LOCK_LIBC = 3,
	LOCK_FUTEX = 4,
	LOCK_TASK_MUTEX = 5,
	LOCK_TASK_RWLOCK = 6,
	LOCK_TASK_SEMAPHORE = 7,
	LOCK_CHANNEL = 8,
	LOCK_CONDITION = 9,
	LOCK_JOIN = 10,
	LOCK_BARRIER = 11,
	LOCK_SELECT = 12,
	LOCK_IDLE = 13,
	LOCK_GIL = 14, // whoever wakes its waiters has held it
	LOCK_KIND_COUNT,
};

// Whether threads wait on it for work, and not for a holder.
static inline bool lock_kind_is_idle(enum lock_kind kind)
{
	return kind >= LOCK_CONDITION && kind <= LOCK_IDLE;
}

enum lock_step {
	LOCK_ACQUIRED = 0,
	LOCK_FAILED = 1,
	LOCK_RELEASED = 2,
	LOCK_WAKES = 3,
	LOCK_TASK_WAITS = 4,
	LOCK_TASK_WAITED = 5, // it names no lock, and nor does LOCK_TASK_UNPARKED
	LOCK_TASK_PARKS = 6,
	LOCK_TASK_UNPARKED = 7,
	LOCK_STEP_MASK = 15,
	LOCK_STEP_SHARED = 16,
	LOCK_STEP_TRIED = 32,
	LOCK_STEP_WAS_HELD = 64,
	LOCK_STEP_AGAIN = 128, // a runtime's task that was woken has lost the lock to another, and waits once more
};

// As the detail of an EVENT_SYSCALL_END: whether the call slept is not known.
#define SYSCALL_UNCHECKED 1

struct trace_writer;

// Returns the lock's number. `stack` is a frame plus one, or 0.
uint32_t trace_write_lock(struct trace_writer *writer, uint32_t process, uint64_t address, enum lock_kind kind,
			  uint32_t stack);
void trace_write_lock_name(struct trace_writer *writer, uint32_t lock, const char *name);
