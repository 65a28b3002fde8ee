// Opens and closes calls on one stack. Exits carry no function: the stack pointer says which calls they end.
#include "model/cuts.h"
#include "model/parts.h"
#include "model/steps.h"

enum {
	SHALLOW_CALLS = 64
};

struct stack *stack_create(struct walk *walk)
{
	struct stack *stack = NEW(struct stack);
	stack->id = walk->stack_count++;
	stack->now = CLOCK_START;
	return stack;
}

bool stack_reserve(struct walk *walk, struct stack *stack, size_t count)
{
	size_t before = stack->calls.capacity;
	if (count <= before)
		return true;
	if (walk->reserved_calls - before + MAX(count, 2 * before) > MAX_OPEN_CALLS) {
		walk_give_up(walk, "it has more calls open at once than weft can hold");
		return false;
	}
	VEC_RESERVE(&stack->calls, count);
	walk->reserved_calls += stack->calls.capacity - before;
	return true;
}

static void count_calls(uint32_t *counts, const struct stack *stack, int change)
{
	VEC_EACH(call, &stack->calls)
		counts[call->function] += (uint32_t)change;
}

// Counting a deep stack again at every switch would take quadratic time, so it keeps counts of its own, once those
// take no more memory than its calls do.
static void leave_shared_counts(struct walk *walk, struct stack *stack)
{
	size_t functions = walk->function_room;
	count_calls(walk->shared_counts, stack, -1);
	if (stack->calls.count <= SHALLOW_CALLS + functions * sizeof(uint32_t) / sizeof(struct open_call))
		return;
	stack->own_counts = NEW_ARRAY(uint32_t, stack->own_room = functions);
	count_calls(stack->own_counts, stack, 1);
}

void stack_focus(struct walk *walk, struct stack *stack)
{
	if (walk->counted == stack)
		return;
	if (walk->counted && !walk->counted->own_counts)
		leave_shared_counts(walk, walk->counted);
	if (stack && stack->own_counts && stack->own_room < walk->function_room) {
		free(stack->own_counts);
		stack->own_counts = NULL;
	}
	walk->counted = stack;
	walk->open_counts = stack && stack->own_counts ? stack->own_counts : walk->shared_counts;
	if (stack && !stack->own_counts)
		count_calls(walk->shared_counts, stack, 1);
}

void stack_destroy(struct walk *walk, struct stack *stack)
{
	if (!stack)
		return;
	if (walk->counted == stack)
		stack_focus(walk, NULL);
	walk->reserved_calls -= stack->calls.capacity;
	VEC_FREE(&stack->calls);
	VEC_EACH(values, &stack->values)
		VEC_FREE(&values->bytes);
	VEC_FREE(&stack->values);
	free(stack->own_counts);
	free(stack);
}

void stack_announce(struct walk *walk, struct thread_state *thread)
{
	thread->stack->announced = true;
	VEC_EACH(call, &thread->stack->calls) {
		uint64_t early_ns = walk->from_ns - MIN(call->start_ns, walk->from_ns);
		call->early_us = (uint16_t)MIN(early_ns / NS_PER_US, UINT16_MAX);
		// A checkpoint does not say when a call began, and it is cut to the window anyway.
		call->start_ns = MAX(call->start_ns, walk->from_ns);
		call->shown = step_is_wanted(walk, thread, call->function, call->within);
		walk->summary.cut_calls += call->shown && !call->inherited && cut_has_id(walk->trace, call->id);
		step_show(walk, thread, call, call > thread->stack->calls.items, thread->last_ns, walk->visitor->enter);
	}
}

static struct call_values *empty_values(struct stack *stack, size_t index)
{
	VEC_EXTEND_TO(&stack->values, index + 1);
	struct call_values *values = &stack->values.items[index];
	*values = (struct call_values){.bytes = {values->bytes.items, 0, values->bytes.capacity}};
	return values;
}

static void keep_arguments(struct stack *stack, const struct event *event)
{
	struct call_values *values = empty_values(stack, stack->calls.count);
	bytes_append(&values->bytes, event->more.at, cursor_left(&event->more));
	values->arguments_size = (uint32_t)values->bytes.count;
	values->argument_words = (uint8_t)event->value;
}

// A chain of tail calls has one result.
static void keep_results(struct walk *walk, struct stack *stack, const struct event *event)
{
	for (size_t i = stack->calls.count; i > stack->floor && stack->calls.items[i - 1].sp == event->sp; i--) {
		struct open_call *call = &stack->calls.items[i - 1];
		if (i <= stack->carried)
			walk_give_up(walk, "a result is of a call from before its part");
		struct call_values *values =
			call->has_values ? &stack->values.items[i - 1] : empty_values(stack, i - 1);
		call->has_values = true;
		bytes_append(&values->bytes, event->more.at, cursor_left(&event->more));
		values->result_words = call->spans_loss ? 0 : (uint8_t)event->value;
	}
}

static void open_call(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	if (!stack_reserve(walk, stack, stack->calls.count + 1))
		return;
	if (event->value)
		keep_arguments(stack, event);
	struct open_call *call = &stack->calls.items[stack->calls.count++];
	bool visible = stack->announced && event->time_ns <= walk->to_ns;
	step_open(walk, thread, call, stack->calls.count > 1, event, pace_of(thread), visible, walk->visitor->enter);
	if (event->time_ns < walk->from_ns && !stack->announced)
		call->start_ns = event->time_ns;
	walk->summary.calls++;
}

static void close_call(struct walk *walk, struct thread_state *thread, enum outcome outcome, uint64_t end)
{
	struct pace pace = pace_of(thread);
	struct open_call *call = &VEC_POP(&thread->stack->calls);
	pace.now = end;
	// A walk for sightings goes on past the window, where it must not learn how the calls ended.
	if (walk->event_ns > walk->to_ns) {
		outcome = OUTCOME_UNFINISHED;
		pace.now = thread->stack->now;
	}
	if (thread->stack->calls.count < thread->stack->carried)
		part_note_end(walk, thread, call, outcome, pace);
	else
		step_close(walk, thread, call, thread->stack->calls.count > 0, outcome, pace, walk->visitor->leave);
}

void stack_close_to(struct walk *walk, struct thread_state *thread, size_t count, enum outcome outcome)
{
	while (thread->stack->calls.count > count)
		close_call(walk, thread, outcome, thread->stack->now);
}

static inline struct open_call *top_of(const struct stack *stack)
{
	return stack->calls.count > stack->floor ? &VEC_LAST(&stack->calls) : NULL;
}

// A tail call's caller has the same frame, so the whole chain ends together.
static void close_chain(struct walk *walk, struct thread_state *thread, uint32_t sp, enum outcome outcome, uint64_t end)
{
	for (const struct open_call *top; (top = top_of(thread->stack)) && top->sp == sp;)
		close_call(walk, thread, outcome, end);
}

void stack_unwind(struct walk *walk, struct thread_state *thread, uint32_t sp, bool by_jump)
{
	struct stack *stack = thread->stack;
	// The jump may be the first that the window sees of this stack.
	if (by_jump && !stack->announced && walk->event_ns >= walk->from_ns)
		stack_announce(walk, thread);
	for (const struct open_call *top; (top = top_of(stack)) && is_above(sp, top->sp);) {
		// With no jump to explain it, a call that had left by a tail call returned unseen.
		bool unseen = !by_jump && top->tail_call_at;
		close_chain(walk, thread, top->sp, unseen ? OUTCOME_ESTIMATED : OUTCOME_UNWOUND,
			    unseen ? top->tail_call_at : stack->now);
	}
}

// The new call takes over an open call's frame, so it is a tail call.
static void prepare_tail_call(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	if (VEC_LAST(&stack->calls).spans_loss)
		close_chain(walk, thread, event->sp, OUTCOME_ESTIMATED, stack->now);
	if (!walk->open_counts[event->detail])
		return;
	// A cycle folds: the function's earlier call ends where its next begins.
	for (size_t i = stack->calls.count; i > stack->floor && stack->calls.items[i - 1].sp == event->sp; i--) {
		if (stack->calls.items[i - 1].function == event->detail) {
			stack_close_to(walk, thread, i - 1, OUTCOME_RETURNED);
			return;
		}
	}
}

static bool has_left_signal_stack(const struct stack *stack, uint32_t sp)
{
	return stack->floor_kind == FLOOR_SIGNAL && stack->signal_top - sp > stack->signal_size;
}

static void check_floor(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	bool left_signal_stack = has_left_signal_stack(stack, event->sp);
	bool never_switched =
		stack->floor_kind == FLOOR_SWITCHING && event->kind == EVENT_EXIT && stack->calls.count <= stack->floor;
	if (!left_signal_stack && !never_switched)
		return;
	stack_close_to(walk, thread, stack->floor, OUTCOME_UNWOUND);
	stack->floor = 0;
	stack->floor_kind = FLOOR_NONE;
	thread->old_sp = 0;
}

static void pass_time(const struct walk *walk, struct thread_state *thread, uint64_t time_ns, uint64_t stall_ns)
{
	struct pace pace = pace_of(thread);
	time_ns = MIN(MAX(time_ns, pace.last_ns), walk->to_ns);
	pace.last_ns += MIN(stall_ns, time_ns - pace.last_ns);
	step_time(&pace, time_ns, walk->cost);
	// Outside the window no time passes, so none is taken out.
	pace.events -= !thread->stack->announced || time_ns == walk->to_ns;
	pace_store(thread, pace);
}

static void note_loss(struct walk *walk, struct thread_state *thread, const struct event *event, uint64_t before)
{
	struct stack *stack = thread->stack;
	// The callers of a call that spans an earlier loss span it too. Calls are cut off before one past the window.
	size_t spanning = event->time_ns <= walk->to_ns ? stack->calls.count : 0;
	for (size_t i = spanning; i > 0 && !stack->calls.items[i - 1].spans_loss; i--)
		stack->calls.items[i - 1].spans_loss = true;
	// Nobody knows whose time that was.
	if (stack->calls.count)
		VEC_LAST(&stack->calls).children += to_ns(stack->now) - to_ns(before);
	walk->summary.lost_events += event->value;
	if (walk->visitor->lost && thread->shown && stack->announced && event->time_ns <= walk->to_ns)
		walk->visitor->lost(walk->visitor, thread->index, event->time_ns, event->value);
}

// Without the kernel's events, all of a system call that slept is taken for sleep.
static void note_off_cpu(const struct walk *walk, struct thread_state *thread, const struct event *event,
			 uint64_t elapsed_ns)
{
	bool slept =
		(event->kind == EVENT_SYSCALL_END && event->value) || (event->kind == EVENT_END && thread->in_syscall);
	// The event comes at the end of the time off the CPU, some or all of which may lie past the window.
	uint64_t past_window_ns = event->time_ns - MIN(event->time_ns, walk->to_ns);
	uint64_t away_ns = event->value - MIN(event->value, past_window_ns);
	thread->off_cpu_ns = event->kind == EVENT_OFF_CPU                        ? MIN(away_ns, elapsed_ns)
			     : slept && walk->trace->start.kernel == KERNEL_NONE ? elapsed_ns
										 : 0;
	thread->in_syscall = event->kind == EVENT_SYSCALL;
	if (thread->stack->calls.count)
		VEC_LAST(&thread->stack->calls).off_cpu_ns += thread->off_cpu_ns;
}

static void begin_thread(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	thread->stack = stack_create(walk);
	thread->last_ns = MIN(MAX(event->time_ns, walk->from_ns), walk->to_ns);
}

static bool takes_totals(const struct walk *walk)
{
	return walk->visitor->totals && !(walk->needed_place & RULE_UNDER) && !filter_picks_goroutines(walk->filter);
}

// These say what some calls came to, and take no time. Which calls they were inside is not known.
static void note_totals(struct walk *walk, const struct thread_state *thread, const struct event *event)
{
	walk->summary.calls += event->value;
	if (!(walk->rules[event->detail] & RULE_SHOWN) || !thread->matches || event->time_ns < walk->from_ns ||
	    event->time_ns > walk->to_ns)
		return;
	if (!takes_totals(walk))
		walk->summary.unplaced_calls += event->value;
	else
		walk->visitor->totals(walk->visitor, thread->index, event);
}

// The time that they took counts as their caller's own, unless the visitor gets their totals.
static void note_elided(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	struct pace pace = pace_of(thread);
	uint64_t events = MIN(event->value, UINT32_MAX);
	uint64_t time_ns = MIN(MAX(event->time_ns, pace.last_ns), walk->to_ns);
	uint64_t before = pace.now;
	uint64_t elapsed = (time_ns - pace.last_ns) << CLOCK_SHIFT;
	pace.now += elapsed - MIN(elapsed, events * walk->cost);
	pace.events += stack->announced ? events : 0;
	pace.last_ns = time_ns;
	pace_store(thread, pace);
	struct cursor more = event->more;
	uint64_t ns = cursor_uleb(&more);
	uint64_t inner_events = cursor_uleb(&more);
	if (!stack->calls.count || !stack->announced || !takes_totals(walk))
		return;
	ns += walk->raw ? inner_events * walk->trace->start.probe_cost_ps / 1000 : 0;
	// Clipping each interval at zero, as the recorder did, gives a little more time than clipping their sum.
	stack->now = MAX(stack->now, before + (MIN(ns, to_ns(elapsed)) << CLOCK_SHIFT));
	VEC_LAST(&stack->calls).children += MIN(ns, to_ns(elapsed));
	VEC_LAST(&stack->calls).children_events += MIN(inner_events, events);
}

static void handle_special(struct walk *walk, struct thread_state *thread, const struct event *event, uint64_t before)
{
	note_off_cpu(walk, thread, event, to_ns(thread->stack->now) - to_ns(before));
	if (event->kind == EVENT_LOST)
		note_loss(walk, thread, event, before);
	else
		switches_handle(walk, thread, event);
	if (thread->stack && thread->stack->demotions_seen < walk->trace->demotions.count) {
		stack_focus(walk, thread->stack);
		demotions_apply(walk, thread, event->time_ns);
	}
}

// A call that left by a tail call, and whose frame turns out to be gone, ended before the window that now opens.
static void drop_unseen_returns(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	const struct open_call *top = top_of(stack);
	if (!walk->from_ns || !top || !top->tail_call_at)
		return;
	uint32_t sp = event->sp;
	if (event->kind >= FIRST_EVENT_WITH_VALUE) {
		struct next_event next = lookahead_find(&walk->lookahead, walk->trace, thread->index, walk->from_ns);
		// An earlier one was on another stack.
		if (!next.is_of_call || next.time_ns < MIN(event->time_ns, walk->to_ns))
			return;
		sp = next.sp;
	}
	if (has_left_signal_stack(stack, sp))
		return;
	while ((top = top_of(stack)) && top->tail_call_at && is_above(sp, top->sp))
		close_chain(walk, thread, top->sp, OUTCOME_ESTIMATED, top->tail_call_at);
}

static bool is_call_with_values(const struct event *event)
{
	return event->kind == EVENT_ENTER_WITH || event->kind == EVENT_EXIT_WITH;
}

void frames_handle(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	// From here on, an ordinary event has a value if it has captured words that are wanted.
	struct event ordinary;
	if (is_call_with_values(event)) {
		ordinary = *event;
		ordinary.kind = event->kind == EVENT_ENTER_WITH ? EVENT_ENTER : EVENT_EXIT;
		ordinary.value = walk->visitor->wants_values ? event->value : 0;
		event = &ordinary;
	}
	if (event->kind == EVENT_COUNT || event->kind == EVENT_TOTALS) {
		note_totals(walk, thread, event);
		return;
	}
	if (!thread->stack)
		begin_thread(walk, thread, event);
	struct stack *stack = thread->stack;
	uint64_t before = stack->now;
	stack_focus(walk, stack);
	walk->event_ns = event->time_ns;
	if (stack->demotions_seen < walk->trace->demotions.count)
		demotions_apply(walk, thread, event->time_ns);
	if (event->time_ns < walk->from_ns) {
		thread->early_ns = event->time_ns;
	} else if (!stack->announced) {
		drop_unseen_returns(walk, thread, event);
		stack_announce(walk, thread);
	}
	if (event->kind == EVENT_ELIDED) {
		note_elided(walk, thread, event);
		return;
	}
	uint64_t stall_ns = event->kind == EVENT_STALL ? event->value
			    : event->kind == EVENT_END ? event->detail * NS_PER_US
						       : 0;
	pass_time(walk, thread, event->time_ns, walk->raw ? 0 : stall_ns);
	if (stack->floor_kind && event->kind != EVENT_SIGNAL_STACK)
		check_floor(walk, thread, event);
	if (event->kind >= FIRST_EVENT_WITH_VALUE) {
		handle_special(walk, thread, event, before);
		return;
	}
	if (thread->goroutine && event->kind == EVENT_ENTER)
		switches_check_entry(thread, event->sp);
	stack_unwind(walk, thread, event->sp, false);
	struct open_call *top = top_of(stack);
	bool same_frame = top && top->sp == event->sp;
	if (event->kind == EVENT_ENTER) {
		if (same_frame)
			prepare_tail_call(walk, thread, event);
		open_call(walk, thread, event);
		// Its thread was in the probe when the function was demoted.
		if (stack->demotions_seen && stack->calls.count && demotions_include(walk, thread, event->detail))
			close_chain(walk, thread, event->sp, OUTCOME_ESTIMATED, stack->now);
	} else if (event->kind == EVENT_TAIL && same_frame) {
		top->tail_call_at = stack->now;
	} else if (event->kind == EVENT_EXIT || event->kind == EVENT_TAIL_BLIND) {
		if (event->value && event->time_ns <= walk->to_ns)
			keep_results(walk, stack, event);
		close_chain(walk, thread, event->sp, event->kind == EVENT_EXIT ? OUTCOME_RETURNED : OUTCOME_ESTIMATED,
			    stack->now);
	}
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, walk->visitor->enter, walk->visitor->leave);
}

bool frames_run(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk, struct event_run *run,
		uint64_t limit_ns, struct event *held)
{
	struct call_visitor *visitor = walk->visitor;
	if (thread->last_ns == BEFORE_PART)
		thread->last_ns = thread->first_ns = run->time_ns;
	while (run->next < run->end && !visitor->done) {
		*held = event_run_next(chunk, run);
		visitor->position = run->next - 1;
		if (held->time_ns > walk->to_ns && !visitor->sight) {
			walk->past_window = true;
			break;
		}
		// A thread's first event gives its stack a number.
		bool is_shared = !thread->stack || (held->kind >= FIRST_EVENT_WITH_VALUE && !is_call_with_values(held));
		if (held->time_ns > limit_ns && (visitor->in_time_order || is_shared))
			return true;
		frames_handle(walk, thread, held);
		const struct stack *stack = thread->stack;
		if (!visitor->in_time_order && stack && stack == walk->counted && stack->announced &&
		    !stack->floor_kind && stack->calls.count)
			(visitor->run_ordinary ? visitor->run_ordinary : run_ordinary)(walk, thread, chunk, run);
	}
	return false;
}
