// What the agent keeps for each thread.
#pragma once

#include <stdint.h>

#define NUMBER_BITS 16

struct sched_thread {
	// A handler's system calls nest in the one that it interrupted. Each has a bit, which says whether it is
	// followed.
	uint32_t open_syscalls;
	uint64_t numbers;        // of the innermost few, with NUMBER_BITS for each
	uint64_t sleeps, cpu_ns; // at its last visit, under a budget
};
