// What one probe captures for the user, and the tests that it makes first.
#pragma once

#include "base/bytes.h"
#include "features/values/recipe.h"
#include "layout/point.h"

// How a frame is recognised at its exit. A task's stack may have moved by then.
struct frame_key {
	bool by_task;
	uint32_t stack_top; // its offset in the task's structure
	// The current task is this far from the thread pointer, or else as far as the word at `offset_slot` says.
	int64_t thread_offset;
	uint64_t offset_slot;
};

// The user's values at an entry, a return or a static probe, and the condition on them.
struct capturing {
	struct capture values[PROBE_MAX_VALUES];
	uint8_t count;
	struct recipe recipe;
	VEC(struct test) tests;
	byte_vec texts;
	bool guarded; // only the calls that pass the entry's tests are recorded
	bool root;
	struct frame_key key;
};

static inline void capturing_deinit(struct capturing *capturing)
{
	VEC_FREE(&capturing->tests);
	VEC_FREE(&capturing->texts);
}

struct plan;

// Adds a point that captures so. Takes over what `capturing` owns, and returns the plan's copy.
struct capturing *capturing_add_point(struct plan *plan, uint32_t function, struct point point,
				      const struct capturing *capturing);
// That of the function's point with this kind of word, or NULL.
struct capturing *capturing_find(const struct plan *plan, uint32_t function, uint32_t kind);
