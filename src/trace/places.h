// What a trace's places mean: lines of source, and the inlined functions that those are in.
#pragma once

#include "trace/trace.h"

struct source_line {
	uint32_t function;
	uint32_t line;    // or 0
	const char *file; // or NULL
};

// Lists the functions that a frame stands for, innermost first, and returns how many. `place` is one of the function's
// plus one, or 0.
size_t places_expand(const struct trace *trace, uint32_t function, uint32_t place,
		     struct source_line lines[MAX_INLINE_DEPTH]);
// Lists the inlined functions by way of which one function calls another, outermost first, if that is known.
size_t places_between(const struct trace *trace, uint32_t caller, uint32_t callee,
		      uint32_t functions[MAX_INLINE_DEPTH]);
// Returns the stack of a call of the function from the stack `caller`, and adds its frame if that is new.
uint32_t places_obtain_frame(trace_frame_vec *frames, struct map *frame_by_key, uint32_t caller, uint32_t function);
// Works out `frames` from `unwound`. Call it again after changing `is_native_only`.
void places_make_frames(struct trace *trace);

static inline uint64_t places_call_key(uint32_t caller, uint32_t callee)
{
	return (uint64_t)caller << 32 | callee;
}
