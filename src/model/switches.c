// Events that change which stack a thread is on: jumps, coroutines, signal stacks, forks and ends.
#include "arch/machine.h"
#include "model/parts.h"
#include "model/stacks.h"

enum {
	// A context is resumed within this many bytes above where it was saved.
	BUCKET_SHIFT = 10,
	SAVED_CONTEXT_SIZE = 1 << BUCKET_SHIFT,
	// longjmp may land well above where its stack was left.
	JUMP_BUCKETS = 64,
	USUAL_STACK_SIZE = 8 << 20,
	// A child that has not been born after so many later ones never will be.
	TICKETS_OF_PATIENCE = 4096,
};

static uint64_t key_for_sp(const struct walk *walk, const struct thread_state *thread, uint64_t sp)
{
	return (uint64_t)walk->trace->threads.items[thread->index].process << 40 ^
	       (sp >> BUCKET_SHIFT & ((UINT64_C(1) << 40) - 1));
}

static uint64_t key_for_ticket(uint64_t ticket)
{
	return UINT64_C(1) << 63 | ticket;
}

static struct stack *unpark(struct walk *walk, uint64_t key)
{
	uint32_t index = map_get(&walk->parked_by_key, key);
	if (index == NO_INDEX)
		return NULL;
	struct stack *stack = walk->parked.items[index];
	struct stack *last = VEC_POP(&walk->parked);
	map_remove(&walk->parked_by_key, key);
	if (last != stack) {
		walk->parked.items[index] = last;
		map_put(&walk->parked_by_key, last->key, index);
	}
	return stack;
}

void stack_abandon(struct walk *walk, struct stack *stack, enum outcome outcome)
{
	if (!stack)
		return;
	struct thread_state last = {
		.stack = stack,
		.index = stack->left_thread,
		.task_id = stack->left_goroutine_id,
		.last_ns = stack->left_ns,
	};
	if (stack->calls.count)
		stack_focus(walk, stack);
	stack_close_to(walk, &last, 0, outcome);
	stack_destroy(walk, stack);
}

void switches_park(struct walk *walk, struct stack *stack, uint64_t key)
{
	stack_abandon(walk, unpark(walk, key), OUTCOME_UNFINISHED);
	stack->key = key;
	map_put(&walk->parked_by_key, key, (uint32_t)walk->parked.count);
	VEC_PUSH(&walk->parked, stack);
}

// How far the stack's open calls reach above `sp`.
static uint64_t extent_above(const struct stack *stack, uint64_t sp)
{
	int32_t extent = stack->calls.count ? (int32_t)(stack->calls.items[0].sp - (uint32_t)sp) : 0;
	return (uint64_t)MAX(extent, 0);
}

static struct stack *find_suspended(struct walk *walk, const struct thread_state *thread, uint64_t sp, bool exact)
{
	for (uint64_t bucket = 0; walk->parked.count && bucket < (exact ? 2 : JUMP_BUCKETS); bucket++) {
		uint64_t key = key_for_sp(walk, thread, sp - (bucket << BUCKET_SHIFT));
		uint32_t index = map_get(&walk->parked_by_key, key);
		const struct stack *stack = index == NO_INDEX ? NULL : walk->parked.items[index];
		if (stack && sp - stack->sp <= MAX(SAVED_CONTEXT_SIZE, exact ? 0 : extent_above(stack, stack->sp)))
			return unpark(walk, key);
	}
	return NULL;
}

void stack_add_absence(struct stack *stack, uint64_t clock, uint64_t events)
{
	uint64_t ns = clock >> CLOCK_SHIFT;
	if (stack->calls.count) {
		VEC_LAST(&stack->calls).children += ns;
		VEC_LAST(&stack->calls).parked_ns += ns;
		VEC_LAST(&stack->calls).children_events += events;
	}
	stack->now += ns << CLOCK_SHIFT;
	stack->events += events;
}

void stack_resume(struct stack *stack, struct moment moment)
{
	if (stack->left_thread == moment.thread)
		stack_add_absence(stack, moment.clock - stack->left_clock, moment.events - stack->left_events);
	else
		stack_add_absence(stack, (moment.time_ns - MIN(moment.time_ns, stack->left_ns)) << CLOCK_SHIFT, 0);
}

struct stack *thread_swap_stack(struct walk *walk, struct thread_state *thread, struct stack *next)
{
	struct stack *left = thread->stack;
	left->left_ns = thread->last_ns;
	left->left_thread = thread->index;
	left->left_goroutine_id = thread->task_id;
	left->left_clock = thread->clock_base += left->now;
	left->left_events = thread->events_base += left->events;
	struct moment moment = {
		.thread = thread->index,
		.clock = thread->clock_base,
		.events = thread->events_base,
		.time_ns = thread->last_ns,
	};
	bool deferred = walk->is_part && part_note_swap(walk, left, next, moment);
	if (next && !deferred)
		stack_resume(next, moment);
	thread->stack = next ? next : stack_create(walk);
	thread->clock_base -= thread->stack->now;
	thread->events_base -= thread->stack->events;
	stack_focus(walk, thread->stack);
	return left;
}

static void change_stack(struct walk *walk, struct thread_state *thread, struct stack *next)
{
	struct stack *left = thread_swap_stack(walk, thread, next);
	left->sp = thread->old_sp;
	if (left->sp)
		switches_park(walk, left, key_for_sp(walk, thread, left->sp));
	else
		stack_abandon(walk, left, OUTCOME_UNFINISHED);
	stack_focus(walk, thread->stack);
}

static void handle_switch(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	bool returns = event->detail & EVENT_SWITCH_RETURNS;
	bool saves = event->detail & EVENT_SWITCH_SAVES;
	uint64_t sp = event->value + (returns ? MACHINE_CALL_FRAME_SIZE : 0);
	uint64_t rise = sp - thread->old_sp;
	if (stack->floor_kind == FLOOR_SWITCHING) {
		stack->floor = 0;
		stack->floor_kind = FLOOR_NONE;
	}
	// Code that keeps no way back is unwinding its own stack, unless it lands on one that is known to be suspended.
	bool stays = !thread->old_sp || rise <= (saves ? SAVED_CONTEXT_SIZE / 4
						       : MAX(USUAL_STACK_SIZE, extent_above(stack, thread->old_sp)));
	struct stack *next = stays && saves ? NULL : find_suspended(walk, thread, sp, saves);
	if (next || !stays)
		change_stack(walk, thread, next);
	thread->old_sp = 0;
	if (returns) {
		stack_unwind(walk, thread, event->sp, true);
		frames_handle(walk, thread,
			      &(struct event){
				      .kind = EVENT_EXIT,
				      .detail = 0,
				      .sp = event->sp,
				      .time_ns = event->time_ns,
			      });
	}
	stack_unwind(walk, thread, (uint32_t)sp, true);
}

static void set_floor(struct stack *stack, int kind)
{
	if (stack->floor_kind)
		return;
	stack->floor_kind = kind;
	stack->floor = (uint32_t)stack->calls.count;
}

void switches_check_entry(struct thread_state *thread, uint32_t sp)
{
	enum {
		REACH = 1 << 20
	};
	struct stack *stack = thread->stack;
	if (stack->floor_kind || thread->goroutine->from_c || (int32_t)sp < 2 * REACH)
		return;
	set_floor(stack, FLOOR_SIGNAL);
	stack->signal_top = sp + REACH;
	stack->signal_size = 2 * REACH;
}

static void copy_for_child(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	walk->inherited_calls += thread->stack->calls.count;
	if (walk->inherited_calls > INHERITED_CALLS_AT_FIRST + ++walk->spawns * INHERITED_CALLS_PER_SPAWN) {
		walk_give_up(walk, "its processes inherit more calls than weft can follow");
		return;
	}
	struct stack *copy = stack_create(walk);
	if (!stack_reserve(walk, copy, thread->stack->calls.count)) {
		stack_destroy(walk, copy);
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

static void take_parents_stack(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *copy = thread->stack->calls.count ? NULL : unpark(walk, key_for_ticket(event->value));
	if (!copy)
		return;
	stack_destroy(walk, thread->stack);
	thread->stack = copy;
	VEC_EACH(call, &copy->calls)
		call->start_ns = event->time_ns < walk->from_ns ? event->time_ns : thread->last_ns;
	// posix_spawn's child starts on fresh memory, and never returns to its parent's calls.
	if (copy->sp != event->sp)
		set_floor(copy, FLOOR_FOREVER);
	if (event->time_ns >= walk->from_ns && event->time_ns <= walk->to_ns)
		stack_announce(walk, thread);
	copy->announced |= event->time_ns > walk->to_ns;
}

void switches_handle(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	switch (event->kind) {
	case EVENT_SUSPEND:
		thread->old_sp = event->value;
		set_floor(stack, FLOOR_SWITCHING);
		break;
	case EVENT_SWITCH:
		handle_switch(walk, thread, event);
		break;
	case EVENT_SIGNAL_STACK:
		if (stack->floor_kind == FLOOR_SWITCHING)
			stack->floor_kind = FLOOR_NONE;
		set_floor(stack, FLOOR_SIGNAL);
		stack->signal_top = event->sp;
		stack->signal_size = (uint32_t)MIN(event->value, INT32_MAX);
		break;
	case EVENT_SPAWN:
		copy_for_child(walk, thread, event);
		break;
	case EVENT_BORN:
		take_parents_stack(walk, thread, event);
		break;
	case EVENT_END:
		stack_close_to(walk, thread, 0, OUTCOME_UNFINISHED);
		scheduler_handle(walk, thread, event);
		stack_destroy(walk, stack);
		thread->stack = NULL;
		break;
	default:
		scheduler_handle(walk, thread, event);
	}
}

void switches_forget(struct walk *walk, const bool *processes)
{
	for (size_t i = walk->parked.count; i-- > 0;) {
		const struct stack *stack = walk->parked.items[i];
		bool is_copy = stack->key >= key_for_ticket(0);
		bool is_stale = is_copy ? stack->key + TICKETS_OF_PATIENCE < key_for_ticket(walk->spawns)
					: processes[walk->trace->threads.items[stack->left_thread].process];
		if (is_stale)
			stack_abandon(walk, unpark(walk, stack->key), OUTCOME_UNFINISHED);
	}
}

void switches_finish(struct walk *walk)
{
	VEC_EACH(stack, &walk->parked)
		stack_abandon(walk, *stack, OUTCOME_UNFINISHED);
	VEC_FREE(&walk->parked);
	map_deinit(&walk->parked_by_key);
}
