// Opens and closes calls on a thread's stack. Exits carry no function: the stack pointer says which calls they end.
#pragma once

#include "model/state.h"

// Takes an entry, an exit or a tail call, once its time has passed. Its value is 0, or its payload's words.
void frames_step(struct walk *walk, struct thread_state *thread, const struct event *event);

// Takes an EVENT_FOUND likewise.
void frames_add_found(struct walk *walk, struct thread_state *thread, const struct event *event);

// Tells the visitor of calls that began before it was looking.
void frames_announce(struct walk *walk, struct thread_state *thread);
// For a call that begins before the window.
void frames_start_early(const struct stack *stack, struct open_call *call, uint64_t time_ns);
// How long it has lasted by then, without weft's cost.
uint64_t frames_early_age_ns(const struct stack *stack, const struct open_call *call, uint64_t time_ns);
// Closes calls until `count` are left.
void frames_close_to(struct walk *walk, struct thread_state *thread, size_t count, enum outcome outcome);
// Closes the innermost calls whose frame is at `sp`, as of `end` on the stack's clock. A tail call has its caller's
// frame, so a whole chain of them ends together.
void frames_close_chain(struct walk *walk, struct thread_state *thread, uint32_t sp, enum outcome outcome,
			uint64_t end);
// Closes the calls whose frames lie below `sp`.
void frames_unwind(struct walk *walk, struct thread_state *thread, uint32_t sp, bool by_jump);
// Closes a suspended stack's calls, as of when it was last seen, and destroys it. Takes NULL too.
void frames_abandon(struct walk *walk, struct stack *stack, enum outcome outcome);
// Moves the thread to a suspended stack or, given NULL, a new one. Returns the one that it has left.
struct stack *frames_swap_stack(struct walk *walk, struct thread_state *thread, struct stack *next);
