// A sample of a thread on the CPU, as a visitor sees it: joined to the calls that were open, and filtered.
#pragma once

#include "model/call.h"
#include "trace/places.h"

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

	uint32_t unwound, place; // as it was recorded, whatever the filters: the trace's numbers plus one, or 0

	uint32_t traced;   // the function of the innermost open call that is shown; or NO_INDEX
	int64_t call_id;   // of that call, or 0
	uint32_t call_tag; // of that call, or NO_INDEX. Tags are only for a visitor with `enter`
	uint32_t tag;      // of the last of `calls`, which lies further out if interpreted functions are between
	uint32_t function; // the stack's innermost. NO_INDEX with SAMPLE_IN_WEFT, which has no frames and involves none

	// Each shown function that is in the stack, or anywhere in what was unwound, once.
	const uint32_t *involved;
	size_t involved_count;
};

// Replaces the list by the innermost functions of the sample's stack, innermost first.
void cpu_sample_list_stack(const struct trace *trace, const struct cpu_sample *sample, size_t most,
			   index_vec *functions);

// Goes through the functions that were unwound, innermost first, whatever the filters.
struct sample_lines {
	const struct trace *trace;
	uint32_t next_frame, next_place;
	uint32_t depth; // of the frame that the last line was in, from 1
	size_t count, taken;
	struct source_line lines[MAX_INLINE_DEPTH];
};

void sample_lines_init(struct sample_lines *lines, const struct trace *trace, const struct cpu_sample *sample);
// NULL at the end.
const struct source_line *sample_lines_next(struct sample_lines *lines);
// Where the sample's `function` was. It is zeroed if that is not known.
struct source_line cpu_sample_line(const struct trace *trace, const struct cpu_sample *sample);
