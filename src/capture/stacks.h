// Numbers the stacks that have been unwound.
#pragma once

#include "capture/code_views.h"
#include "capture/sink.h"
#include "capture/stack_entry.h"

// Return addresses, innermost first, and right after them a feature's words for the frames that it knows of.
struct raw_stack {
	const uint64_t *pcs;
	size_t count, word_count;
	// Puts those frames among the entries, which have room for MAX_STACK_ENTRIES. Returns how many there are then.
	size_t (*weave)(struct sink *sink, struct code_views *code, const uint64_t *words, size_t word_count,
			struct stack_entry *entries, size_t count);
};

// Both are the trace's numbers plus one, or 0.
struct numbered_sample {
	uint32_t frame, place;
};

// The trace's number for the stack, plus one. `pcs` are return addresses, innermost first.
uint32_t stacks_number(struct sink *sink, struct code_views *code, const uint64_t *pcs, size_t count);
uint32_t stacks_number_woven(struct sink *sink, struct code_views *code, const struct raw_stack *raw);
// A sample can be anywhere, so its innermost place is kept apart from its frames. The entries are innermost first.
struct numbered_sample stacks_number_sample(struct sink *sink, const struct stack_entry *entries, size_t count);
