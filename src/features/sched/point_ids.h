// The points around system calls that can sleep. All of them go through the agent.
#pragma once

#include "features/table.h"
#include "protocol/points.h"

enum syscall_point {
	POINT_SYSCALL = FIRST_POINT_OF(FEATURE_SCHED), // the values below, and then the stack
	POINT_SYSCALL_END,                             // its result, and how often the thread has slept
	POINT_SYSCALL_SIGNAL, // from the agent: a handler is about to run. How often the thread has slept
};

enum syscall_value {
	SYSCALL_NUMBER,
	SYSCALL_FIRST_ARGUMENT,
	SYSCALL_SECOND_ARGUMENT,
	SYSCALL_SLEEPS, // of the thread so far; the agent adds this
	SYSCALL_VALUE_COUNT,
};
