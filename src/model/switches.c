#include "model/switches.h"

#include "arch/machine.h"
#include "model/frames.h"

enum {
	// A context is resumed within this many bytes above where it was saved.
	BUCKET_SHIFT = 10,
	SAVED_CONTEXT_SIZE = 1 << BUCKET_SHIFT,
	// longjmp may land well above where its stack was left.
	JUMP_BUCKETS = 64,
	USUAL_STACK_SIZE = 8 << 20,
	// A child that has not been born after so many later ones never will be.
	TICKETS_OF_PATIENCE = 4096,
	// A few bytes of a trace can stand for millions of forks, so what they can make a reader copy is limited.
	COPIED_CALLS_AT_FIRST = 1 << 25,
	COPIED_CALLS_PER_SPAWN = 256,
};

static uint64_t key_for_sp(const struct walk *walk, const struct thread_state *thread, uint64_t sp)
{
	return (uint64_t)trace_process_of(walk->trace, thread->index) << 40 ^
	       (sp >> BUCKET_SHIFT & ((UINT64_C(1) << 40) - 1));
}

static uint64_t key_for_ticket(uint64_t ticket)
{
	return UINT64_C(1) << 63 | ticket;
}

static struct stack *unpark(struct walk *walk, uint64_t key)
{
	uint32_t index = map_get(&walk->parked.index_by_key, key);
	if (index == NO_INDEX)
		return NULL;
	struct stack *stack = walk->parked.stacks.items[index];
	struct stack *last = VEC_POP(&walk->parked.stacks);
	map_remove(&walk->parked.index_by_key, key);
	if (last != stack) {
		walk->parked.stacks.items[index] = last;
		map_put(&walk->parked.index_by_key, last->key, index);
	}
	return stack;
}

void switches_park(struct walk *walk, struct stack *stack, uint64_t key)
{
	frames_abandon(walk, unpark(walk, key), OUTCOME_UNFINISHED);
	stack->key = key;
	map_put(&walk->parked.index_by_key, key, (uint32_t)walk->parked.stacks.count);
	VEC_PUSH(&walk->parked.stacks, stack);
}

// How far the stack's open calls reach above `sp`.
static uint64_t extent_above(const struct stack *stack, uint64_t sp)
{
	int32_t extent = stack->calls.count ? (int32_t)(stack->calls.items[0].sp - (uint32_t)sp) : 0;
	return (uint64_t)MAX(extent, 0);
}

static struct stack *find_suspended(struct walk *walk, const struct thread_state *thread, uint64_t sp, bool exact)
{
	for (uint64_t bucket = 0; walk->parked.stacks.count && bucket < (exact ? 2 : JUMP_BUCKETS); bucket++) {
		uint64_t key = key_for_sp(walk, thread, sp - (bucket << BUCKET_SHIFT));
		uint32_t index = map_get(&walk->parked.index_by_key, key);
		const struct stack *stack = index == NO_INDEX ? NULL : walk->parked.stacks.items[index];
		if (!stack)
			continue;
		uint64_t reach = exact ? 0 : extent_above(stack, stack->sp);
		if (sp - stack->sp <= MAX(reach, SAVED_CONTEXT_SIZE))
			return unpark(walk, key);
	}
	return NULL;
}

static void change_stack(struct walk *walk, struct thread_state *thread, struct stack *next)
{
	struct stack *left = frames_swap_stack(walk, thread, next);
	left->sp = thread->old_sp;
	if (left->sp)
		switches_park(walk, left, key_for_sp(walk, thread, left->sp));
	else
		frames_abandon(walk, left, OUTCOME_UNFINISHED);
	stack_focus(&walk->stacks, thread->stack);
}

void switches_suspend(struct thread_state *thread, const struct event *event)
{
	thread->old_sp = event->value;
	stack_set_floor(thread->stack, FLOOR_SWITCHING);
}

uint32_t switches_land(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	bool returns = event->detail & EVENT_SWITCH_RETURNS;
	bool saves = event->detail & EVENT_SWITCH_SAVES;
	uint64_t sp = event->value + (returns ? MACHINE_CALL_FRAME_SIZE : 0);
	if (stack->floor_kind == FLOOR_SWITCHING)
		stack_clear_floor(stack);

	// Code that keeps no way back is unwinding its own stack, unless it lands on one that is known to be suspended.
	uint64_t own_stack_size = MAX(USUAL_STACK_SIZE, extent_above(stack, thread->old_sp));
	uint64_t longest_rise = saves ? SAVED_CONTEXT_SIZE / 4 : own_stack_size;
	bool stays = !thread->old_sp || sp - thread->old_sp <= longest_rise;
	struct stack *next = stays && saves ? NULL : find_suspended(walk, thread, sp, saves);
	if (next || !stays)
		change_stack(walk, thread, next);
	thread->old_sp = 0;
	return (uint32_t)sp;
}

void switches_enter_signal_stack(struct stack *stack, const struct event *event)
{
	if (stack->floor_kind == FLOOR_SWITCHING)
		stack_clear_floor(stack);
	stack_set_floor(stack, FLOOR_SIGNAL);
	stack->signal_top = event->sp;
	stack->signal_size = (uint32_t)MIN(event->value, INT32_MAX);
}

void switches_check_floor(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	bool exits_below_floor = event->kind == EVENT_EXIT && stack->calls.count <= stack->floor;
	bool never_switched = stack->floor_kind == FLOOR_SWITCHING && exits_below_floor;
	if (!never_switched && !stack_has_left_signal_stack(stack, event->sp))
		return;
	frames_close_to(walk, thread, stack->floor, OUTCOME_UNWOUND);
	stack_clear_floor(stack);
	thread->old_sp = 0;
}

void switches_check_entry(struct thread_state *thread, uint32_t sp)
{
	enum {
		REACH = 1 << 20
	};
	struct stack *stack = thread->stack;
	if (stack->floor_kind || thread->task->is_borrower || (int32_t)sp < 2 * REACH)
		return;
	stack_set_floor(stack, FLOOR_SIGNAL);
	stack->signal_top = sp + REACH;
	stack->signal_size = 2 * REACH;
}

void switches_spawn(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct parked_stacks *parked = &walk->parked;
	parked->spawns++;
	parked->copied_calls += thread->stack->calls.count;
	if (parked->copied_calls > COPIED_CALLS_AT_FIRST + parked->spawns * COPIED_CALLS_PER_SPAWN) {
		walk_give_up(walk, "its processes inherit more calls than weft can follow");
		return;
	}
	struct stack *copy = stack_create(&walk->stacks);
	if (!walk_reserve_calls(walk, copy, thread->stack->calls.count)) {
		stack_destroy(&walk->stacks, copy);
		return;
	}
	copy->sp = event->sp;
	VEC_EACH(call, &thread->stack->calls)
		VEC_PUSH(&copy->calls, (struct open_call){
					       .function = call->function,
					       .sp = call->sp,
					       .tag = NO_INDEX,
					       .id = call->id,
					       .start = copy->now,
					       .within = call->within,
					       .inherited = true,
					       .recursive = call->recursive,
					       .spans_loss = call->spans_loss,
				       });
	switches_park(walk, copy, key_for_ticket(event->value));
}

void switches_be_born(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *copy = thread->stack->calls.count ? NULL : unpark(walk, key_for_ticket(event->value));
	if (!copy)
		return;
	stack_destroy(&walk->stacks, thread->stack);
	thread->stack = copy;
	VEC_EACH(call, &copy->calls)
		call->start_ns = event->time_ns < walk->from_ns ? event->time_ns : thread->last_ns;
	// posix_spawn's child starts on fresh memory, and never returns to its parent's calls.
	if (copy->sp != event->sp)
		stack_set_floor(copy, FLOOR_FOREVER);
	if (event->time_ns >= walk->from_ns && event->time_ns <= walk->to_ns)
		frames_announce(walk, thread);
	copy->announced |= event->time_ns > walk->to_ns;
}

void switches_forget(struct walk *walk, const bool *processes)
{
	for (size_t i = walk->parked.stacks.count; i-- > 0;) {
		const struct stack *stack = walk->parked.stacks.items[i];
		bool is_copy = stack->key >= key_for_ticket(0);
		bool is_stale = is_copy ? stack->key + TICKETS_OF_PATIENCE < key_for_ticket(walk->parked.spawns)
					: processes[trace_process_of(walk->trace, stack->left.thread)];
		if (is_stale)
			frames_abandon(walk, unpark(walk, stack->key), OUTCOME_UNFINISHED);
	}
}

void switches_finish(struct walk *walk)
{
	VEC_EACH(stack, &walk->parked.stacks)
		frames_abandon(walk, *stack, OUTCOME_UNFINISHED);
	VEC_FREE(&walk->parked.stacks);
	map_deinit(&walk->parked.index_by_key);
}
