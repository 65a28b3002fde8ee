#include "model/run_up.h"

#include "model/plain_steps.h"

// Until now the frame has had only the fields that are read here, with its entry's position for an id.
static void complete(struct walk *walk, const struct thread_state *thread, struct open_call *call)
{
	struct event entry = {.detail = call->function, .sp = call->sp, .position = (uint32_t)call->id};
	uint64_t start_ns = call->start_ns, tail_call_at = call->tail_call_at;
	step_open(walk, thread, call, true, &entry, pace_of(thread), false, NULL);
	call->start_ns = start_ns;
	call->tail_call_at = tail_call_at;
}

void run_up_skip(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk, struct event_run *run)
{
	// What a demotion does to a call depends on its age, which this does not keep.
	if (thread->last_ns != walk->from_ns || walk->trace->demotions.count)
		return;
	struct stack *stack = thread->stack;
	struct open_call *const whole = &VEC_LAST(&stack->calls), *top = whole;
	const struct open_call *const last = stack->calls.items + stack->calls.capacity - 1;
	const struct shape *const shapes = chunk->shapes.items;
	const size_t shape_count = chunk->shapes.count, end = run->end;
	const uint64_t from_ns = walk->from_ns;
	const uint32_t whole_sp = whole->sp;
	uint64_t time_ns = run->time_ns;
	uint32_t sp = run->sp;
	size_t at = run->next, entries = 0;
	for (; at < end; at++) {
		size_t symbol = chunk->symbols[at], delta = chunk->deltas[at];
		if (UNLIKELY(symbol >= shape_count || delta == DELTA_ESCAPE || time_ns + delta >= from_ns))
			break;
		const struct shape *shape = &shapes[symbol];
		uint32_t event_sp = sp + shape->sp_change;
		if (shape->kind == EVENT_ENTER) {
			bool nests = top->sp == event_sp ? plain_extends_chain(top, whole, shape->detail)
							 : is_above(top->sp, event_sp);
			if (UNLIKELY(!nests || top == last))
				break;
			top++;
			top->function = shape->detail;
			top->sp = event_sp;
			top->id = (int64_t)at;
			top->start_ns = time_ns + delta;
			top->tail_call_at = 0;
			entries++;
		} else if (LIKELY(shape->kind == EVENT_EXIT && top->sp == event_sp && event_sp != whole_sp)) {
			while (top->sp == event_sp)
				top--;
		} else if (shape->kind == EVENT_TAIL && top->sp == event_sp) {
			top->tail_call_at = stack->now;
		} else {
			break;
		}
		time_ns += delta;
		sp = event_sp;
	}
	if (at == run->next)
		return;

	for (struct open_call *call = whole + 1; call <= top; call++)
		complete(walk, thread, call);
	stack->calls.count += (size_t)(top - whole);
	walk->summary.calls += entries;
	thread->debt = MIN(thread->debt + (at - run->next) * walk->cost, MAX_DEBT_EVENTS * walk->cost);
	walk->event_ns = time_ns;
	run->next = at;
	run->time_ns = time_ns;
	run->sp = sp;
}
