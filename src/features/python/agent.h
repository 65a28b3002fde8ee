// For the agent: the Python frames of the thread that it is serving.
#pragma once

#include "agent/system.h"
#include "features/python/layout.h"

#define PYTHON_WORDS_OF_WAIT (PYTHON_FRAMES_OF_WAIT * PYTHON_FRAME_WORDS)

// Appends their words to its return addresses, if one of those is in an interpreter. Returns how many there are then.
size_t python_extend_stack(struct agent_thread *thread, uint64_t *pcs, size_t count);
