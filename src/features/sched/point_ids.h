// The points around system calls that can sleep.
#pragma once

#include "features/table.h"
#include "protocol/points.h"

enum syscall_point {
	// The agent writes these. Without a budget, every call goes through it before and after.
	POINT_SYSCALL = FIRST_POINT_OF(FEATURE_SCHED), // the values below, and then the stack
	POINT_SYSCALL_END,                             // how often the thread has slept
	POINT_SYSCALL_SIGNAL,                          // the same, as a handler is about to run

	// Under a budget, probes write these two, or go to the agent for the above. Their argument is the thrift.
	// The value is the first argument. Its slot's `sp` has 16 bits of the number, and above them of the second.
	POINT_QUICK_SYSCALL,
	POINT_QUICK_SYSCALL_END,
	// The agent first sees a quick call at its end, or at a signal: the late values, and then the stack.
	POINT_LATE_END,
	POINT_LATE_SIGNAL,

	POINT_CHANNEL, // after any end: the channel values
};

enum syscall_value {
	SYSCALL_NUMBER,
	SYSCALL_FIRST_ARGUMENT,
	SYSCALL_SECOND_ARGUMENT,
	SYSCALL_SLEEPS, // of the thread so far; the agent adds this
	SYSCALL_VALUE_COUNT,
};

enum late_value {
	LATE_SLEEPS, // of the thread so far
	LATE_TICKS,  // that the call has taken
	// These two are since the agent last looked, which was before the call.
	LATE_NEW_SLEEPS,
	LATE_CPU_NS,
	LATE_VALUE_COUNT,
};

enum channel_value {
	CHANNEL_DETAIL,
	CHANNEL_KEY, // as far as the agent can tell: for a Unix socket its own inode, and for a counter its descriptor
	CHANNEL_EXPECTED, // by a futex's waiter, which for a join is the thread's id
	CHANNEL_VALUE_COUNT,
};

#define MAX_THRIFT ((1U << POINT_ARGUMENT_BITS) - 1)
