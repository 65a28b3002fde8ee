// Turns calls into bars as a walk ends them. Nearly all are short, and are inside another that is. So a short call is
// only noted, in place of those inside it, and the notes are merged once some call turns out to be long.
#pragma once

#include "index/bars.h"
#include "model/call.h"

enum {
	SKETCH_NOTES = 1024,
	// A timeline has so many depths at once.
	SKETCH_DEPTHS = 1000,
};

struct short_call {
	uint64_t start_ns, elapsed_ns, duration_ns;
	int64_t id;
	uint32_t function, depth;
	bool has_callees;
	bool is_plain; // there is nothing more to say of it
};

struct sketch {
	struct bars bars; // its grain rises if there come to be too many
	size_t most;
	uint32_t first_depth;
	uint32_t stack; // that the notes are of
	struct short_call *notes;
	// Notes are numbered for ever. `base` is the number of the first, and a multiple of SKETCH_NOTES.
	uint64_t base, next;
	address_vec marks;                      // what `next` was as the open call at each depth began
	uint64_t first_short_ns, last_short_ns; // of the notes that have been merged, at any depth
	struct merging merging;
};

void sketch_init(struct sketch *sketch, uint64_t grain_ns, size_t most, uint32_t first_depth);
// Frees the rest, and returns the bars in no order.
struct bars sketch_finish(struct sketch *sketch);
// Must come before calls of another stack, or deeper than `deepest`, or after any have ended unseen. `depth` is that of
// the next call to begin.
void sketch_prepare(struct sketch *sketch, uint32_t stack, uint32_t depth, size_t deepest);
void sketch_merge_notes(struct sketch *sketch);
void sketch_add_long(struct sketch *sketch, const struct call *call);

ALWAYS_INLINE void sketch_enter(struct sketch *sketch, const struct call *call)
{
	sketch->marks.items[call->depth] = sketch->next;
}

ALWAYS_INLINE bool sketch_finds_long(const struct sketch *sketch, const struct call *call)
{
	return call->elapsed_ns >= sketch->bars.grain_ns;
}

ALWAYS_INLINE void sketch_add_short(struct sketch *sketch, const struct call *call)
{
	uint64_t number = MAX(sketch->marks.items[call->depth], sketch->base);
	struct short_call *note = &sketch->notes[number % SKETCH_NOTES];
	note->start_ns = call->frame->start_ns;
	note->elapsed_ns = call->elapsed_ns;
	note->duration_ns = call->duration_ns;
	note->id = call->frame->id;
	note->function = call->function;
	note->depth = call->depth;
	note->has_callees = call->frame->children_events != 0;
	note->is_plain = !(call->frame->has_payloads | call->outcome | call->inherited);
	sketch->next = ++number;
	if (UNLIKELY(number % SKETCH_NOTES == 0))
		sketch_merge_notes(sketch);
}
