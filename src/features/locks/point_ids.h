// The points in the C library's functions for locks.
#pragma once

#include "features/table.h"
#include "protocol/points.h"

// Each is followed by its values.
enum lock_point {
	// A lock is about to be taken. This is a WORD_UNTIMED whose argument is an enum lock_operation, and whose
	// `ticks` is the return address. The value is the lock, and that slot's `sp` the lock's first word.
	POINT_LOCK = FIRST_POINT_OF(FEATURE_LOCKS),
	POINT_LOCK_STACK,    // from the agent, before that in a new context: the stack
	POINT_LOCK_RESULT,   // of that call, or of one of the next five
	POINT_ALLOCATE,      // the size
	POINT_ALLOCATE_MANY, // the size of each, and how many
	POINT_CONDITION,     // the condition variable and the mutex
	POINT_JOIN,
	POINT_BARRIER, // its address, as for the rest
	POINT_UNLOCK,
	POINT_RENEW,
};

enum lock_operation {
	LOCK_OF_MUTEX,
	LOCK_OF_WRITER,
	LOCK_OF_READER,
	LOCK_OF_SEMAPHORE,
	LOCK_OF_MASK = 3,
	LOCK_TRIES = 4,
	LOCK_SHOWS_STATE = 8, // its first word is 0 when it is free
};

#define LOCK_WORD(operation) WORD(WORD_UNTIMED, POINT_DETAIL(POINT_LOCK, operation))
