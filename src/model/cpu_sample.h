// A sample of a thread on the CPU, as a visitor sees it: joined to the calls that were open, and filtered.
#pragma once

#include "model/call.h"

// It is good only during the callback.
struct cpu_sample {
	uint32_t thread;
	struct task task;                   // the thread itself, if the sample is late
	const struct runtime_task *current; // `task`, if that is a runtime's; or NULL
	uint64_t time_ns;
	uint64_t ns;    // of CPU time that it stands for
	unsigned flags; // enum sample_flag

	// Its stack is those of these calls that are shown, and then these functions. Both are outermost first.
	const struct open_call *calls;
	size_t call_count;
	const uint32_t *frames;
	size_t frame_count;

	uint32_t traced;   // the function of the last of those calls, which is shown; or NO_INDEX
	uint32_t tag;      // of that call, or NO_INDEX. Only for a visitor with `enter`
	uint32_t function; // the stack's innermost. NO_INDEX with SAMPLE_IN_WEFT, which has no frames and involves none

	// Each shown function that is in the stack, or anywhere in what was unwound, once.
	const uint32_t *involved;
	size_t involved_count;
};

// Replaces the list by the innermost functions of the sample's stack, innermost first.
void cpu_sample_list_stack(const struct cpu_sample *sample, size_t most, index_vec *functions);
