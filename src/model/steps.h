// The three steps that every event comes down to: time passes, a call opens, a call closes. They are inline, and keep
// their counters in a value, so that the loop over ordinary events can hold those in registers.
//
// They assign every field of a call, one by one. For an initialiser gcc would first clear the struct with a string
// instruction, which is slow to start.
#pragma once

#include "model/state.h"

// The clock steps by about a probe's cost, so an interval may read shorter than the cost and a neighbour longer.
enum {
	MAX_DEBT_EVENTS = 2
};

struct pace {
	uint64_t now, events, debt, last_ns;
	bool is_behind; // `now` is an earlier moment than `last_ns`
};

static inline struct pace pace_of(const struct thread_state *thread)
{
	return (struct pace){
		.now = thread->stack->now,
		.events = thread->stack->events,
		.debt = thread->debt,
		.last_ns = thread->last_ns,
	};
}

static inline void pace_store(struct thread_state *thread, struct pace pace)
{
	thread->stack->now = pace.now;
	thread->stack->events = pace.events;
	thread->debt = pace.debt;
	thread->last_ns = pace.last_ns;
}

// Whether the stack pointer `sp` is above the frame at `frame_sp`. Only low halves are known, and they wrap.
static inline bool is_above(uint32_t sp, uint32_t frame_sp)
{
	return (int32_t)(sp - frame_sp) > 0;
}

ALWAYS_INLINE void step_time(struct pace *pace, uint64_t time_ns, uint64_t cost)
{
	uint64_t elapsed = (time_ns - pace->last_ns) << CLOCK_SHIFT;
	uint64_t owed = cost + pace->debt;
	uint64_t paid = MIN(elapsed, owed);
	pace->last_ns = time_ns;
	pace->debt = MIN(owed - paid, MAX_DEBT_EVENTS * cost);
	pace->now += elapsed - paid;
	pace->events++;
}

ALWAYS_INLINE bool step_is_wanted(const struct walk *walk, const struct thread_state *thread, uint32_t function,
				  uint8_t within)
{
	bool is_shown = walk->rules.by_function.items[function] & RULE_SHOWN;
	return is_shown && rules_allow_place(&walk->rules, within) && thread->shown;
}

static inline const struct call_payloads *payloads_of(const struct stack *stack, const struct open_call *call)
{
	return UNLIKELY(call->has_payloads) ? &stack->payloads.items[call - stack->calls.items] : NULL;
}

// Fills in what a call's beginning and its end have in common.
ALWAYS_INLINE void step_describe(struct call *seen, const struct thread_state *thread, const struct open_call *call,
				 uint64_t time_ns)
{
	seen->function = call->function;
	seen->thread = thread->index;
	seen->stack = thread->stack->id;
	seen->tag = call->tag;
	seen->inherited = call->inherited;
	seen->recursive = call->recursive;
	seen->time_ns = time_ns;
	seen->task = task_on_thread(thread->index, thread->task_id);
	seen->id = call->id;
	seen->payloads = payloads_of(thread->stack, call);
	seen->frame = call;
	seen->outermost = thread->stack->calls.items;
}

ALWAYS_INLINE void step_show(struct walk *walk, const struct thread_state *thread, struct open_call *call,
			     bool has_caller, uint64_t time_ns, enter_callback *enter)
{
	// Only a visitor that sees entries has any use for these.
	if (!enter)
		return;
	call->tag = has_caller ? call[-1].tag : NO_INDEX;
	call->depth = has_caller ? call[-1].depth : 0;
	if (!call->shown)
		return;
	struct call entered;
	step_describe(&entered, thread, call, time_ns);
	entered.depth = call->depth;
	entered.caller_tag = call->tag;
	entered.outcome = OUTCOME_RETURNED;
	entered.duration_ns = entered.self_ns = entered.parked_ns = entered.off_cpu_ns = 0;
	entered.elapsed_ns = entered.events = entered.self_events = 0;
	call->tag = enter(walk->visitor, &entered);
	call->depth++;
}

ALWAYS_INLINE void step_open(struct walk *walk, const struct thread_state *thread, struct open_call *call,
			     bool has_caller, const struct event *event, struct pace pace, bool visible,
			     enter_callback *enter)
{
	uint32_t function = event->detail;
	uint8_t within = 0;
	if (walk->rules.needed_place) {
		within = walk->rules.by_function.items[function] & RULES_OF_PLACE;
		within |= has_caller ? call[-1].within : 0;
	}
	bool shown = visible && step_is_wanted(walk, thread, function, within);
	bool recursive = walk->stacks.open_counts[function]++;
	call->function = function;
	call->sp = event->sp;
	call->tag = call->depth = 0;
	call->id = walk->first_id + event->position;
	call->start_ns = pace.last_ns;
	call->start = pace.now;
	call->start_events = pace.events;
	call->children = call->children_events = call->parked_ns = call->off_cpu_ns = 0;
	call->tail_call_at = 0;
	call->within = within;
	call->shown = shown;
	call->inherited = call->spans_loss = call->was_found = false;
	call->recursive = recursive;
	call->has_payloads = event->value;
	call->early_us = call->early_cost_ns = 0;
	step_show(walk, thread, call, has_caller, pace.last_ns, enter);
}

ALWAYS_INLINE void step_close(struct walk *walk, const struct thread_state *thread, struct open_call *call,
			      bool has_caller, enum outcome outcome, struct pace pace, leave_callback *leave)
{
	// Rounding both ends, and not the difference, keeps children's times adding up to their parent's.
	uint64_t duration_ns = MAX(clock_to_ns(pace.now) - clock_to_ns(call->start), call->children);
	uint64_t events = pace.events - call->start_events;
	struct call left;
	step_describe(&left, thread, call, pace.last_ns);
	left.depth = call->depth - 1;
	left.caller_tag = has_caller ? call[-1].tag : NO_INDEX;
	left.outcome = (uint8_t)(call->spans_loss ? OUTCOME_ESTIMATED : outcome);
	left.duration_ns = duration_ns;
	left.elapsed_ns = pace.last_ns - call->start_ns;
	if (UNLIKELY(outcome != OUTCOME_RETURNED))
		left.elapsed_ns = pace.last_ns - MIN(call->start_ns, pace.last_ns);
	// It is taken to have ended before the event that shows it.
	if (UNLIKELY(pace.is_behind))
		left.elapsed_ns = MIN(left.elapsed_ns, duration_ns + clock_to_ns(events * walk->cost));
	left.self_ns = duration_ns - call->children;
	left.parked_ns = call->parked_ns;
	left.off_cpu_ns = call->off_cpu_ns;
	left.events = events;
	left.self_events = events - call->children_events;
	bool shown = call->shown;
	walk->stacks.open_counts[left.function]--;
	if (has_caller) {
		call[-1].children += LIKELY(shown) ? duration_ns : call->children;
		call[-1].children_events += LIKELY(shown) ? events : call->children_events;
		if (UNLIKELY(left.parked_ns | left.off_cpu_ns)) {
			call[-1].parked_ns += left.parked_ns;
			call[-1].off_cpu_ns += left.off_cpu_ns;
		}
	}
	if (LIKELY(shown) && leave)
		leave(walk->visitor, &left);
}

// What `leave` was given within step_ordinary(), from three of its fields. A callback that seldom needs more than a few
// fields gets the rest this way, so that the loop need not keep them all at hand.
static inline struct call step_recall(const struct thread_state *thread, const struct open_call *frame,
				      uint64_t time_ns, uint64_t duration_ns, uint64_t events)
{
	struct call call = {
		.depth = frame->depth - 1,
		.caller_tag = frame[-1].tag,
		.outcome = frame->spans_loss ? OUTCOME_ESTIMATED : OUTCOME_RETURNED,
		.duration_ns = duration_ns,
		.self_ns = duration_ns - frame->children,
		.parked_ns = frame->parked_ns,
		.elapsed_ns = time_ns - frame->start_ns,
		.off_cpu_ns = frame->off_cpu_ns,
		.events = events,
		.self_events = events - frame->children_events,
	};
	step_describe(&call, thread, frame, time_ns);
	return call;
}

// The first of the calls that share the innermost one's frame, or `bottom` if they reach that.
ALWAYS_INLINE const struct open_call *step_chain_start(const struct open_call *top, const struct open_call *bottom)
{
	while (top > bottom && top[-1].sp == top->sp)
		top--;
	return top;
}

// Whether an entry at the innermost call's frame only adds to a chain of tail calls, and ends none of them.
ALWAYS_INLINE bool step_extends_chain(const struct open_call *top, const struct open_call *bottom, uint32_t function)
{
	if (top->spans_loss)
		return false;
	for (; top > bottom && top->function != function; top--)
		if (top[-1].sp != top->sp)
			return true;
	return false;
}

// The window's end is left to the general case. Events with short deltas are before it, at least as far as this.
static inline size_t step_safe_end(const struct walk *walk, const struct event_run *run)
{
	uint64_t left_ns = walk->to_ns - MIN(run->time_ns, walk->to_ns);
	return run->next + MIN(run->end - run->next, left_ns / DELTA_ESCAPE);
}

// Nearly every event is an entry below the innermost call, that call's exit, or its tail call. This takes such events,
// and stops before any other. The stack has a call, no floor, and is announced.
ALWAYS_INLINE void step_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
				 struct event_run *run, enter_callback *enter, leave_callback *leave)
{
	struct stack *stack = thread->stack;
	struct open_call *const bottom = stack->calls.items + MAX(stack->carried, 1) - 1;
	struct open_call *const last = stack->calls.items + stack->calls.capacity - 1;
	struct open_call *top = &VEC_LAST(&stack->calls);
	const struct shape *const shapes = chunk->shapes.items;
	const size_t shape_count = chunk->shapes.count;
	const uint64_t cost = walk->cost;
	struct pace pace = pace_of(thread);
	if (pace.last_ns != run->time_ns)
		return;
	const size_t end = step_safe_end(walk, run);
	uint32_t sp = run->sp;
	size_t at = run->next;
	size_t entries = 0;
	for (; at < end; at++) {
		size_t symbol = chunk->symbols[at];
		size_t delta = chunk->deltas[at];
		if (UNLIKELY(symbol >= shape_count || delta == DELTA_ESCAPE))
			break;
		struct event event = {
			.kind = shapes[symbol].kind,
			.detail = shapes[symbol].detail,
			.sp = sp + shapes[symbol].sp_change,
			.position = (uint32_t)at,
		};
		if (enter)
			walk->visitor->position = at;
		bool same_frame = top->sp == event.sp;
		if (event.kind == EVENT_ENTER) {
			bool nests = same_frame ? step_extends_chain(top, bottom, event.detail)
						: is_above(top->sp, event.sp);
			if (UNLIKELY(!nests || top == last))
				break;
			step_time(&pace, pace.last_ns + delta, cost);
			step_open(walk, thread, ++top, true, &event, pace, true, enter);
			entries++;
		} else if (LIKELY(event.kind == EVENT_EXIT && same_frame)) {
			const struct open_call *first = step_chain_start(top, bottom);
			if (UNLIKELY(first == bottom))
				break;
			step_time(&pace, pace.last_ns + delta, cost);
			while (top >= first)
				step_close(walk, thread, top--, true, OUTCOME_RETURNED, pace, leave);
		} else if (event.kind == EVENT_TAIL && same_frame) {
			step_time(&pace, pace.last_ns + delta, cost);
			top->tail_call_at = pace.now;
		} else {
			break;
		}
		sp = event.sp;
	}
	pace_store(thread, pace);
	stack->calls.count = (size_t)(top - stack->calls.items) + 1;
	walk->summary.calls += entries;
	*run = (struct event_run){
		.thread = run->thread,
		.starts_round = run->starts_round,
		.next = at,
		.end = run->end,
		.extras = run->extras,
		.time_ns = pace.last_ns,
		.sp = sp,
	};
}
