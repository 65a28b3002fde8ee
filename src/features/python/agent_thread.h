// What the agent keeps for each thread.
#pragma once

#include <stdint.h>

struct python_thread {
	uint64_t pointer; // the thread's, once it has been seen in an interpreter
};
