// What the eBPF program that reads Python's frames shares with the recorder.
#pragma once

#include "features/python/layout.h"

// A perf event can have one program, and passes that on to the threads and children that inherit it. So it is given a
// relay from the start, which goes on to the first of these that has been loaded by the time of a sample.
enum relay_slot {
	RELAY_PYTHON,
	RELAY_SIEVE,
	RELAY_SLOT_COUNT,
};

struct python_process {
	struct python_layout layout;
	__u32 known_key;
};

// It has only as many words as its size leaves room for.
struct python_record {
	__u64 time_ns;
	__u64 tid;
	__u64 words[PYTHON_FRAMES_OF_SAMPLE * PYTHON_FRAME_WORDS];
};
