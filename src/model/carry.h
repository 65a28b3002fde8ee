// A part of a trace is read from a checkpoint, so it begins with calls of which it does not know the start. It notes
// here what happens to those, for parts.c to play back.
#pragma once

#include "model/steps.h"

struct ending {
	struct open_call call;
	struct pace pace;
	uint64_t task_id;
	uint32_t thread;
	uint8_t outcome;
};

// What happens in a part to a stack that it began with.
struct carry {
	struct placed_stack placed; // its stack is the whole walk's, once that is known
	uint64_t hash;              // of the stack as the part began
	VEC(struct ending) endings;
	bool away, resumed; // the first until a thread has been on it
	struct moment resumption;
};

// In place of step_close(), for a call that was carried into the part.
void carry_note_end(struct walk *walk, const struct thread_state *thread, const struct open_call *call,
		    enum outcome outcome, struct pace pace);
// `next` may be NULL. Returns whether it has been suspended since before the part began.
bool carry_note_swap(struct walk *walk, struct stack *left, struct stack *next, struct moment moment);
