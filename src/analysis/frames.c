// Opens and closes calls on one stack. Exits carry no function: the stack pointer says which calls they end.
#include "analysis/stacks.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

// The clock steps by about a probe's cost, so an interval may read shorter than the cost and a neighbour longer.
enum {
	MAX_DEBT_EVENTS = 2
};

struct stack *stack_create(struct walk *walk)
{
	struct stack *stack = NEW(struct stack);
	stack->id = walk->stack_count++;
	stack->now = 1;
	return stack;
}

void stack_focus(struct walk *walk, struct stack *stack)
{
	if (walk->counted == stack)
		return;
	if (walk->counted)
		VEC_EACH(call, &walk->counted->calls)
			walk->open_counts[call->function]--;
	walk->counted = stack;
	if (stack)
		VEC_EACH(call, &stack->calls)
			walk->open_counts[call->function]++;
}

void stack_destroy(struct walk *walk, struct stack *stack)
{
	if (!stack)
		return;
	if (walk->counted == stack)
		stack_focus(walk, NULL);
	VEC_FREE(&stack->calls);
	free(stack);
}

// Whether the stack pointer `sp` is above the frame at `frame_sp`. Only low halves are known, and they wrap.
static inline bool is_above(uint32_t sp, uint32_t frame_sp)
{
	return (int32_t)(sp - frame_sp) > 0;
}

ALWAYS_INLINE void show(struct walk *walk, const struct thread_state *thread, struct open_call *call, bool is_root)
{
	call->tag = is_root ? NO_INDEX : call[-1].tag;
	call->depth = is_root ? 0 : call[-1].depth;
	if (!call->shown)
		return;
	if (walk->visitor->enter) {
		struct call entered = {call->function, thread->index,   thread->stack->id, call->depth,
				       call->tag,      call->inherited, call->recursive,   .time_ns = thread->last_ns};
		call->tag = walk->visitor->enter(walk->visitor, &entered);
	}
	call->depth++;
}

ALWAYS_INLINE bool is_wanted(const struct walk *walk, const struct thread_state *thread, const struct open_call *call)
{
	return (walk->rules[call->function] & RULE_SHOWN) && call->under && thread->shown;
}

void stack_announce(struct walk *walk, struct thread_state *thread)
{
	thread->stack->announced = true;
	VEC_EACH(call, &thread->stack->calls) {
		call->shown = is_wanted(walk, thread, call);
		show(walk, thread, call, call == thread->stack->calls.items);
	}
}

ALWAYS_INLINE void open_call(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	VEC_RESERVE(&stack->calls, stack->calls.count + 1);
	bool is_root = !stack->calls.count;
	struct open_call *call = &stack->calls.items[stack->calls.count++];
	*call = (struct open_call){event->detail, event->sp, .start = stack->now, .start_events = stack->events};
	call->recursive = walk->open_counts[call->function]++;
	call->under = !walk->needs_under || (walk->rules[call->function] & RULE_UNDER) || (!is_root && call[-1].under);
	call->shown = is_wanted(walk, thread, call) && stack->announced && event->time_ns <= walk->to_ns;
	walk->summary.calls++;
	show(walk, thread, call, is_root);
}

static inline uint64_t to_ns(uint64_t clock)
{
	return clock >> CLOCK_SHIFT;
}

ALWAYS_INLINE void close_call(struct walk *walk, struct thread_state *thread, enum outcome outcome, uint64_t end)
{
	struct stack *stack = thread->stack;
	const struct open_call *call = &VEC_POP(&stack->calls);
	// Rounding both ends, and not the difference, keeps children's times adding up to their parent's.
	uint64_t duration_ns = MAX(to_ns(end) - to_ns(call->start), call->children),
		 events = stack->events - call->start_events;
	walk->open_counts[call->function]--;
	if (stack->calls.count) {
		VEC_LAST(&stack->calls).children += call->shown ? duration_ns : call->children;
		VEC_LAST(&stack->calls).children_events += call->shown ? events : call->children_events;
	}
	if (!call->shown || !walk->visitor->leave)
		return;
	struct call left = {call->function,
			    thread->index,
			    stack->id,
			    call->depth - 1,
			    call->tag,
			    call->inherited,
			    call->recursive,
			    (uint8_t)(call->spans_loss ? OUTCOME_ESTIMATED : outcome),
			    thread->last_ns,
			    duration_ns,
			    duration_ns - call->children,
			    events,
			    events - call->children_events};
	walk->visitor->leave(walk->visitor, &left);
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
ALWAYS_INLINE void close_chain(struct walk *walk, struct thread_state *thread, uint32_t sp, enum outcome outcome,
			       uint64_t end)
{
	for (const struct open_call *top; (top = top_of(thread->stack)) && top->sp == sp;)
		close_call(walk, thread, outcome, end);
}

void stack_unwind(struct walk *walk, struct thread_state *thread, uint32_t sp, bool by_jump)
{
	struct stack *stack = thread->stack;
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

static void check_floor(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	bool left_signal_stack =
		stack->floor_kind == FLOOR_SIGNAL && stack->signal_top - event->sp > stack->signal_size;
	bool never_switched = stack->floor_kind == FLOOR_SWITCHING && event->kind == EVENT_EXIT && !top_of(stack);
	if (!left_signal_stack && !never_switched)
		return;
	stack_close_to(walk, thread, stack->floor, OUTCOME_UNWOUND);
	stack->floor = 0;
	stack->floor_kind = FLOOR_NONE;
	thread->old_sp = 0;
}

ALWAYS_INLINE void pass_time(const struct walk *walk, struct thread_state *thread, uint64_t time_ns, uint64_t stall_ns)
{
	time_ns = MIN(MAX(time_ns, thread->last_ns), walk->to_ns);
	uint64_t elapsed_ns = time_ns - thread->last_ns;
	uint64_t elapsed = (elapsed_ns - MIN(elapsed_ns, stall_ns)) << CLOCK_SHIFT, owed = walk->cost + thread->debt,
		 paid = MIN(elapsed, owed);
	thread->last_ns = time_ns;
	thread->debt = MIN(owed - paid, MAX_DEBT_EVENTS * walk->cost);
	thread->stack->now += elapsed - paid;
	thread->stack->events += thread->stack->announced && time_ns < walk->to_ns;
}

static void note_loss(struct walk *walk, struct thread_state *thread, const struct event *event, uint64_t before)
{
	struct stack *stack = thread->stack;
	VEC_EACH(call, &stack->calls)
		call->spans_loss = true;
	// Nobody knows whose time that was.
	if (stack->calls.count)
		VEC_LAST(&stack->calls).children += to_ns(stack->now) - to_ns(before);
	walk->summary.lost_events += event->value;
	if (walk->visitor->lost && thread->shown && stack->announced && event->time_ns <= walk->to_ns)
		walk->visitor->lost(walk->visitor, thread->index, event->time_ns, event->value);
}

static void begin_thread(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	thread->stack = stack_create(walk);
	thread->last_ns = MIN(MAX(event->time_ns, walk->from_ns), walk->to_ns);
}

void frames_handle(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	if (!thread->stack)
		begin_thread(walk, thread, event);
	struct stack *stack = thread->stack;
	uint64_t before = stack->now;
	stack_focus(walk, stack);
	if (!stack->announced && event->time_ns >= walk->from_ns)
		stack_announce(walk, thread);
	pass_time(walk, thread, event->time_ns, event->kind == EVENT_STALL && !walk->raw ? event->value : 0);
	if (stack->floor_kind && event->kind != EVENT_SIGNAL_STACK)
		check_floor(walk, thread, event);
	if (event->kind >= FIRST_EVENT_WITH_VALUE) {
		if (event->kind == EVENT_LOST)
			note_loss(walk, thread, event, before);
		else
			switches_handle(walk, thread, event);
		return;
	}
	stack_unwind(walk, thread, event->sp, false);
	struct open_call *top = top_of(stack);
	bool same_frame = top && top->sp == event->sp;
	if (event->kind == EVENT_ENTER) {
		if (same_frame)
			prepare_tail_call(walk, thread, event);
		open_call(walk, thread, event);
	} else if (event->kind == EVENT_TAIL && same_frame) {
		top->tail_call_at = stack->now;
	} else if (event->kind == EVENT_EXIT || event->kind == EVENT_TAIL_BLIND) {
		close_chain(walk, thread, event->sp, event->kind == EVENT_EXIT ? OUTCOME_RETURNED : OUTCOME_ESTIMATED,
			    stack->now);
	}
}

// Nearly every event is an entry below the innermost call, or that call's exit.
ALWAYS_INLINE bool handle_ordinary(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	if (!stack->calls.count)
		return false;
	uint32_t top_sp = VEC_LAST(&stack->calls).sp;
	if (event->kind == EVENT_ENTER && is_above(top_sp, event->sp)) {
		pass_time(walk, thread, event->time_ns, 0);
		open_call(walk, thread, event);
		return true;
	}
	if (event->kind == EVENT_EXIT && top_sp == event->sp) {
		pass_time(walk, thread, event->time_ns, 0);
		close_chain(walk, thread, event->sp, OUTCOME_RETURNED, stack->now);
		return true;
	}
	return false;
}

bool frames_run(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
		struct event_run *shared_run, uint64_t limit_ns, struct event *held)
{
	struct event_run run = *shared_run;
	const bool in_time_order = walk->visitor->in_time_order;
	bool ordinary = false, holding = false;
	while (run.next < run.end) {
		struct event event = event_run_next(chunk, &run);
		if (LIKELY(ordinary) && LIKELY(handle_ordinary(walk, thread, &event)))
			continue;
		if (event.time_ns > limit_ns && (in_time_order || event.kind >= FIRST_EVENT_WITH_VALUE)) {
			*held = event;
			holding = true;
			break;
		}
		frames_handle(walk, thread,
			      &(struct event){event.kind, event.detail, event.sp, event.time_ns, event.value});
		if (walk->visitor->done)
			break;
		ordinary = !in_time_order && thread->stack && thread->stack == walk->counted &&
			   thread->stack->announced && !thread->stack->floor_kind;
	}
	*shared_run = run;
	return holding;
}
