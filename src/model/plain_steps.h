// A quicker step_ordinary(), for a visitor that only adds calls up, on a walk that hides none.
//
// Nearly every call ends in the run of events that it began in, with nothing but other calls in between. Such a call is
// plain: it returned, was never parked, and has no payload. So a frame gets only the fields that a plain call needs,
// and is completed if it is still open when the loop stops.
#pragma once

#include "model/steps.h"

// An exit, and the chain of plain calls that it would end.
struct plain_exit {
	const struct open_call *outermost;
	uint64_t duration_ns, events; // of that one
	size_t position;
	uint64_t time_ns;
	const uint8_t *extras; // how far the run's have been read
};

struct plain_callbacks {
	// Optional. It may set the frame's `tag` and `depth`.
	void (*opened)(struct call_visitor *visitor, struct open_call *frame, size_t position);
	// Optional. With false the loop stops, and leaves the exit to the general case.
	bool (*accepts)(struct call_visitor *visitor, const struct plain_exit *exit);
	// The call has no frame, task, stack, depth or tags.
	leave_callback *leave;
};

// A demotion leaves no event in a running thread, only a long pause, which this loop would step over.
static inline bool plain_steps_suit(const struct walk *walk, const struct thread_state *thread)
{
	return !walk->rules.needed_place && !walk->rules.hides_functions && thread->shown &&
	       !walk->trace->demotions.count;
}

// The stack has had `events_base` events at the start of the chunk, as far as the calls in hand can tell.
ALWAYS_INLINE int64_t plain_id(const struct walk *walk, const struct open_call *call, uint64_t events_base)
{
	return walk->first_id + (int64_t)(call->start_events - 1 - events_base);
}

ALWAYS_INLINE void plain_open(struct walk *walk, struct open_call *call, uint32_t function, uint32_t sp,
			      struct pace pace, size_t position, const struct plain_callbacks callbacks)
{
	call->function = function;
	call->sp = sp;
	call->tag = call->depth = 0;
	call->start_ns = pace.last_ns;
	call->start = pace.now;
	call->start_events = pace.events;
	call->children = call->children_events = call->tail_call_at = 0;
	if (callbacks.opened)
		callbacks.opened(walk->visitor, call, position);
}

ALWAYS_INLINE bool plain_accepts(struct walk *walk, const struct open_call *outermost, struct pace pace,
				 size_t position, const uint8_t *extras, const struct plain_callbacks callbacks)
{
	struct plain_exit exit = {
		.outermost = outermost,
		.duration_ns = clock_to_ns(pace.now) - clock_to_ns(outermost->start),
		.events = pace.events - outermost->start_events,
		.position = position,
		.time_ns = pace.last_ns,
		.extras = extras,
	};
	return !callbacks.accepts || callbacks.accepts(walk->visitor, &exit);
}

// The call is no longer among the open counts.
ALWAYS_INLINE void plain_close(struct walk *walk, const struct thread_state *thread, const struct open_call *call,
			       struct open_call *caller, struct pace pace, uint64_t events_base, leave_callback *leave)
{
	uint64_t duration_ns = clock_to_ns(pace.now) - clock_to_ns(call->start);
	uint64_t events = pace.events - call->start_events;
	struct call left = {
		.function = call->function,
		.thread = thread->index,
		.recursive = walk->stacks.open_counts[call->function],
		.outcome = OUTCOME_RETURNED,
		.time_ns = pace.last_ns,
		.id = plain_id(walk, call, events_base),
		.duration_ns = duration_ns,
		.self_ns = duration_ns - call->children,
		.elapsed_ns = pace.last_ns - call->start_ns,
		.events = events,
		.self_events = events - call->children_events,
	};
	caller->children += duration_ns;
	caller->children_events += events;
	leave(walk->visitor, &left);
}

// Those from `first` to `top`.
static inline void plain_complete(struct walk *walk, struct open_call *first, struct open_call *top,
				  uint64_t events_base)
{
	uint32_t *open_counts = walk->stacks.open_counts;
	for (struct open_call *call = first; call <= top; call++)
		open_counts[call->function]--;
	for (struct open_call *call = first; call <= top; call++) {
		call->id = plain_id(walk, call, events_base);
		call->parked_ns = call->off_cpu_ns = 0;
		call->within = 0;
		call->shown = true;
		call->inherited = call->spans_loss = call->was_found = call->has_payloads = false;
		call->recursive = open_counts[call->function]++;
		call->early_us = call->early_cost_ns = 0;
	}
}

// As step_extends_chain(), where the calls after `whole` are plain.
ALWAYS_INLINE bool plain_extends_chain(const struct open_call *top, const struct open_call *whole, uint32_t function)
{
	for (; top > whole && top->function != function; top--)
		if (top[-1].sp != top->sp)
			return true;
	return false;
}

// The stack is as step_ordinary() needs it, and plain_steps_suit(). It stops before the exit of any call that was open
// at its start.
ALWAYS_INLINE void step_plainly(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
				struct event_run *run, const struct plain_callbacks callbacks)
{
	struct stack *stack = thread->stack;
	struct open_call *const whole = &VEC_LAST(&stack->calls), *top = whole;
	const struct open_call *const last = stack->calls.items + stack->calls.capacity - 1;
	const struct shape *const shapes = chunk->shapes.items;
	const uint16_t *const symbols = chunk->symbols;
	const uint8_t *const deltas = chunk->deltas;
	const size_t shape_count = chunk->shapes.count, end = step_safe_end(walk, run);
	const uint64_t cost = walk->cost;
	const uint32_t whole_sp = whole->sp;
	struct pace pace = pace_of(thread);
	if (pace.last_ns != run->time_ns)
		return;
	const uint64_t events_base = pace.events - run->next;
	const uint8_t *extras = run->extras.at;
	uint32_t sp = run->sp;
	size_t at = run->next;
	size_t closed = 0;
	size_t leaf_exit = SIZE_MAX; // the symbol of an exit at the last event's stack pointer, once one has been seen
	for (; at < end; at++) {
		size_t symbol = symbols[at];
		uint64_t delta = deltas[at];
		if (UNLIKELY(symbol >= shape_count))
			break;
		const uint8_t *extras_after = extras;
		if (UNLIKELY(delta == DELTA_ESCAPE)) {
			struct cursor rest = {.at = extras, .end = run->extras.end};
			delta += event_read_long_delta(&rest);
			if (rest.failed || walk->to_ns != UINT64_MAX)
				break;
			extras_after = rest.at;
		}
		const struct shape *shape = &shapes[symbol];
		uint32_t event_sp = sp + shape->sp_change;
		struct pace after = pace;
		step_time(&after, pace.last_ns + delta, cost);
		after.events = events_base + at + 1;
		if (shape->kind == EVENT_ENTER) {
			uint32_t function = shape->detail;
			if (UNLIKELY(!is_above(top->sp, event_sp)) &&
			    (top->sp != event_sp || !plain_extends_chain(top, whole, function)))
				break;
			if (UNLIKELY(top == last))
				break;
			// Half of all calls are leaves, whose frame can stay in registers.
			if (at + 1 < end && symbols[at + 1] == leaf_exit && deltas[at + 1] != DELTA_ESCAPE &&
			    top->sp != event_sp) {
				struct open_call leaf;
				struct pace ended = after;
				plain_open(walk, &leaf, function, event_sp, after, at, callbacks);
				step_time(&ended, after.last_ns + deltas[at + 1], cost);
				if (UNLIKELY(!plain_accepts(walk, &leaf, ended, at + 1, extras_after, callbacks)))
					break;
				plain_close(walk, thread, &leaf, top, ended, events_base, callbacks.leave);
				closed++;
				after = ended;
				at++;
			} else {
				walk->stacks.open_counts[function]++;
				plain_open(walk, ++top, function, event_sp, after, at, callbacks);
			}
		} else if (LIKELY(shape->kind == EVENT_EXIT)) {
			if (UNLIKELY(top->sp != event_sp || event_sp == whole_sp))
				break;
			const struct open_call *first = top;
			while (callbacks.accepts && first[-1].sp == event_sp)
				first--;
			if (UNLIKELY(!plain_accepts(walk, first, after, at, extras_after, callbacks)))
				break;
			if (!shape->sp_change)
				leaf_exit = symbol;
			do {
				walk->stacks.open_counts[top->function]--;
				plain_close(walk, thread, top, top - 1, after, events_base, callbacks.leave);
				top--;
				closed++;
			} while (UNLIKELY(top->sp == event_sp));
		} else if (shape->kind == EVENT_TAIL && top->sp == event_sp) {
			top->tail_call_at = after.now;
		} else {
			break;
		}
		pace = after;
		sp = event_sp;
		extras = extras_after;
	}
	pace.events = events_base + at;
	pace_store(thread, pace);
	plain_complete(walk, whole + 1, top, events_base);
	stack->calls.count += (size_t)(top - whole);
	walk->summary.calls += closed + (size_t)(top - whole);
	run->next = at;
	run->extras.at = extras;
	run->time_ns = pace.last_ns;
	run->sp = sp;
}
