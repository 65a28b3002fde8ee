// Events that change which stack a thread is on: jumps, coroutines, signal stacks and forks.
#pragma once

#include "model/state.h"

// EVENT_SUSPEND.
void switches_suspend(struct thread_state *thread, const struct event *event);
// EVENT_SWITCH. Returns the stack pointer that the thread goes on with. No call is closed on the stack that it lands
// on.
uint32_t switches_land(struct walk *walk, struct thread_state *thread, const struct event *event);
// EVENT_SIGNAL_STACK.
void switches_enter_signal_stack(struct stack *stack, const struct event *event);
// EVENT_SPAWN and EVENT_BORN.
void switches_spawn(struct walk *walk, struct thread_state *thread, const struct event *event);
void switches_be_born(struct walk *walk, struct thread_state *thread, const struct event *event);

// For a stack with a floor: takes that away if the event shows that the thread is back below it.
void switches_check_floor(struct walk *walk, struct thread_state *thread, const struct event *event);
// For an entry in a runtime's task, whose stack ends at 0. A call far above that is on a system stack, to which a race
// detector switches unseen.
void switches_check_entry(struct thread_state *thread, uint32_t sp);

void switches_park(struct walk *walk, struct stack *stack, uint64_t key);
// Abandons the suspended stacks of the flagged processes, and the copies made long ago for children that never came.
void switches_forget(struct walk *walk, const bool *processes);
// Closes what is open on stacks that were never resumed.
void switches_finish(struct walk *walk);
