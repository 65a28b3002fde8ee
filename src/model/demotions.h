// A function that is demoted while a call of it is open never reports that call's exit, unless it is promoted first.
#pragma once

#include "model/state.h"

// Whether the stack has yet to hear of some.
static inline bool demotions_are_pending(const struct walk *walk, const struct stack *stack)
{
	return stack->demotions_seen < walk->trace->demotions.count;
}

// Ends, by estimate, the thread's calls of functions that have been demoted by this time.
void demotions_apply(struct walk *walk, struct thread_state *thread, uint64_t time_ns);
// As of then.
bool demotions_include(struct walk *walk, const struct thread_state *thread, uint32_t function);
// For a checkpoint, which does not say when calls began: flags those that have been open through a whole demotion.
void demotions_flag_interrupted(struct walk *walk, const placed_stack_vec *stacks);
void demotions_deinit(struct demotion_index *index);
