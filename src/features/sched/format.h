// What the scheduler's feature adds to a trace. Every number here is permanent.
//
// A *channel* is something by which one task's system call can end another's. An EVENT_CHANNEL follows the call's end.
// Its detail is a kind and flags, and its value a key that is the same for both sides, or 0.
#pragma once

#include "features/table.h"

enum channel_kind {
	CHANNEL_NONE = 0, // there are only the flags
	CHANNEL_PIPE = 1,
	CHANNEL_COUNTER = 2, // an eventfd, or another descriptor without a file
	CHANNEL_UNIX = 3,    // a socket's key stands for one direction
	CHANNEL_NETWORK = 4,
	CHANNEL_FILE = 5,
	CHANNEL_FUTEX = 6, // one that processes may share
	CHANNEL_END = 7,   // of the thread or process whose id is the key
	CHANNEL_KIND_COUNT,
	CHANNEL_KIND_MASK = 15,
};

enum channel_flag {
	CHANNEL_GIVES = 16,  // it writes or wakes, where otherwise it reads or waits
	CHANNEL_FAILED = 32, // nothing passed: it would have blocked, its time ran out, or a signal came
};
