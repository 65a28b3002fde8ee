#include "model/frames.h"

#include "model/carry.h"
#include "model/cuts.h"

void frames_start_early(const struct stack *stack, struct open_call *call, uint64_t time_ns)
{
	call->start_ns = time_ns;
	call->early_cost_ns = (uint32_t)clock_to_ns(stack->early_cost);
}

uint64_t frames_early_age_ns(const struct stack *stack, const struct open_call *call, uint64_t time_ns)
{
	uint32_t cost_ns = (uint32_t)clock_to_ns(stack->early_cost) - call->early_cost_ns;
	return time_ns - MIN(call->start_ns + cost_ns, time_ns);
}

void frames_announce(struct walk *walk, struct thread_state *thread)
{
	thread->stack->announced = true;
	VEC_EACH(call, &thread->stack->calls) {
		bool is_old = call->id < 0 && !walk->trace->snapshot_cause;
		uint64_t early_ns = is_old ? UINT64_MAX : frames_early_age_ns(thread->stack, call, walk->from_ns);
		call->early_us = (uint16_t)MIN(early_ns / NS_PER_US, UINT16_MAX);
		// A checkpoint does not say when a call began, and it is cut to the window anyway.
		call->start_ns = MAX(call->start_ns, walk->from_ns);
		call->shown = step_is_wanted(walk, thread, call->function, call->within);
		walk->summary.cut_calls += call->shown && !call->inherited && cut_has_id(walk->trace, call->id);
		step_show(walk, thread, call, call > thread->stack->calls.items, thread->last_ns, walk->visitor->enter);
	}
}

static struct call_payloads *empty_payloads(struct stack *stack, size_t index)
{
	VEC_EXTEND_TO(&stack->payloads, index + 1);
	struct call_payloads *payloads = &stack->payloads.items[index];
	byte_vec bytes = payloads->bytes;
	bytes.count = 0;
	*payloads = (struct call_payloads){.bytes = bytes};
	return payloads;
}

static void keep_entry_payload(struct stack *stack, const struct event *event)
{
	struct call_payloads *payloads = empty_payloads(stack, stack->calls.count);
	bytes_append(&payloads->bytes, event->more.at, cursor_left(&event->more));
	payloads->entry_size = (uint32_t)payloads->bytes.count;
	payloads->entry_words = (uint8_t)event->value;
}

// A chain of tail calls has one result.
static void keep_exit_payload(struct walk *walk, struct stack *stack, const struct event *event)
{
	for (size_t i = stack->calls.count; i > stack->floor && stack->calls.items[i - 1].sp == event->sp; i--) {
		struct open_call *call = &stack->calls.items[i - 1];
		if (i <= stack->carried)
			walk_give_up(walk, "an exit with a payload is of a call from before its part");
		struct call_payloads *payloads =
			call->has_payloads ? &stack->payloads.items[i - 1] : empty_payloads(stack, i - 1);
		call->has_payloads = true;
		bytes_append(&payloads->bytes, event->more.at, cursor_left(&event->more));
		payloads->exit_words = call->spans_loss ? 0 : (uint8_t)event->value;
	}
}

static void open_call(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	if (!walk_reserve_calls(walk, stack, stack->calls.count + 1))
		return;
	if (event->value)
		keep_entry_payload(stack, event);
	struct open_call *call = &stack->calls.items[stack->calls.count++];
	bool visible = stack->announced && event->time_ns <= walk->to_ns;
	step_open(walk, thread, call, stack->calls.count > 1, event, pace_of(thread), visible, walk->visitor->enter);
	if (event->time_ns < walk->from_ns && !stack->announced)
		frames_start_early(stack, call, event->time_ns);
	walk->summary.calls++;
}

void frames_add_found(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	if (!walk_reserve_calls(walk, stack, stack->calls.count + 1))
		return;
	struct open_call *call = &stack->calls.items[stack->calls.count++];
	bool has_caller = stack->calls.count > 1;
	struct event entry = {.detail = event->detail, .sp = event->sp, .position = event->position};
	step_open(walk, thread, call, has_caller, &entry, pace_of(thread), false, NULL);
	call->inherited = call->was_found = true;
	if (!stack->announced) {
		frames_start_early(stack, call, MIN(call->start_ns, event->time_ns));
		return;
	}
	call->shown = event->time_ns <= walk->to_ns && step_is_wanted(walk, thread, call->function, call->within);
	step_show(walk, thread, call, has_caller, thread->last_ns, walk->visitor->enter);
}

static void close_call(struct walk *walk, struct thread_state *thread, enum outcome outcome, uint64_t end)
{
	struct pace pace = pace_of(thread);
	struct open_call *call = &VEC_POP(&thread->stack->calls);
	pace.now = end;
	// A walk for a visitor with `on_event` goes on past the window, where it must not learn how the calls ended.
	if (walk->event_ns > walk->to_ns) {
		outcome = OUTCOME_UNFINISHED;
		pace.now = thread->stack->now;
	}
	pace.is_behind = pace.now != thread->stack->now;
	if (thread->stack->calls.count < thread->stack->carried)
		carry_note_end(walk, thread, call, outcome, pace);
	else
		step_close(walk, thread, call, thread->stack->calls.count > 0, outcome, pace, walk->visitor->leave);
}

void frames_close_to(struct walk *walk, struct thread_state *thread, size_t count, enum outcome outcome)
{
	while (thread->stack->calls.count > count)
		close_call(walk, thread, outcome, thread->stack->now);
}

void frames_close_chain(struct walk *walk, struct thread_state *thread, uint32_t sp, enum outcome outcome, uint64_t end)
{
	const struct stack *stack = thread->stack;
	while (stack_top(stack) && stack_top(stack)->sp == sp)
		close_call(walk, thread, outcome, end);
}

void frames_unwind(struct walk *walk, struct thread_state *thread, uint32_t sp, bool by_jump)
{
	struct stack *stack = thread->stack;
	// The jump may be the first that the window sees of this stack.
	if (by_jump && !stack->announced && walk->event_ns >= walk->from_ns)
		frames_announce(walk, thread);
	for (const struct open_call *top = stack_top(stack); top && is_above(sp, top->sp); top = stack_top(stack)) {
		// With no jump to explain it, a call that had left by a tail call returned unseen.
		if (!by_jump && top->tail_call_at)
			frames_close_chain(walk, thread, top->sp, OUTCOME_ESTIMATED, top->tail_call_at);
		else
			frames_close_chain(walk, thread, top->sp, OUTCOME_UNWOUND, stack->now);
	}
}

// The new call takes over an open call's frame, so it is a tail call.
static void prepare_tail_call(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	if (VEC_LAST(&stack->calls).spans_loss)
		frames_close_chain(walk, thread, event->sp, OUTCOME_ESTIMATED, stack->now);
	if (!walk->stacks.open_counts[event->detail])
		return;
	// A cycle folds: the function's earlier call ends where its next begins.
	for (size_t i = stack->calls.count; i > stack->floor && stack->calls.items[i - 1].sp == event->sp; i--) {
		if (stack->calls.items[i - 1].function == event->detail) {
			frames_close_to(walk, thread, i - 1, OUTCOME_RETURNED);
			return;
		}
	}
}

void frames_step(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	struct open_call *top = stack_top(stack);
	if (UNLIKELY(top && is_above(event->sp, top->sp))) {
		frames_unwind(walk, thread, event->sp, false);
		top = stack_top(stack);
	}
	bool same_frame = top && top->sp == event->sp;
	if (event->kind == EVENT_ENTER) {
		if (same_frame)
			prepare_tail_call(walk, thread, event);
		open_call(walk, thread, event);
	} else if (event->kind == EVENT_TAIL && same_frame) {
		top->tail_call_at = stack->now;
	} else if (event->kind == EVENT_EXIT || event->kind == EVENT_TAIL_BLIND) {
		if (event->value && event->time_ns <= walk->to_ns)
			keep_exit_payload(walk, stack, event);
		enum outcome outcome = event->kind == EVENT_EXIT ? OUTCOME_RETURNED : OUTCOME_ESTIMATED;
		frames_close_chain(walk, thread, event->sp, outcome, stack->now);
	}
}

void frames_abandon(struct walk *walk, struct stack *stack, enum outcome outcome)
{
	if (!stack)
		return;
	struct thread_state last = {
		.stack = stack,
		.index = stack->left.thread,
		.task_id = stack->left_task_id,
		.last_ns = stack->left.time_ns,
	};
	if (stack->calls.count)
		stack_focus(&walk->stacks, stack);
	frames_close_to(walk, &last, 0, outcome);
	stack_destroy(&walk->stacks, stack);
}

struct stack *frames_swap_stack(struct walk *walk, struct thread_state *thread, struct stack *next)
{
	struct stack *left = thread->stack;
	thread->clock_base += left->now;
	thread->events_base += left->events;
	struct moment moment = {
		.thread = thread->index,
		.clock = thread->clock_base,
		.events = thread->events_base,
		.time_ns = thread->last_ns,
	};
	left->left = moment;
	left->left_task_id = thread->task_id;

	bool is_deferred = walk->is_part && carry_note_swap(walk, left, next, moment);
	if (next && !is_deferred)
		stack_resume(next, moment);
	thread->stack = next ? next : stack_create(&walk->stacks);
	thread->clock_base -= thread->stack->now;
	thread->events_base -= thread->stack->events;
	stack_focus(&walk->stacks, thread->stack);
	return left;
}
