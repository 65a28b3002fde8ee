// Events that move goroutines, with their stacks, between threads. Only live goroutines are kept.
#include "model/stacks.h"

static void judge(struct walk *walk, struct goroutine *goroutine)
{
	goroutine->shown = filter_match_goroutine(walk->filter, walk->wanted_starts, goroutine->id, goroutine->function,
						  goroutine_labels(goroutine));
}

static void set_labels(struct goroutine *goroutine, struct cursor labels)
{
	goroutine->labels.count = 0;
	bytes_append(&goroutine->labels, labels.at, cursor_left(&labels));
}

static struct goroutine *find(const struct walk *walk, uint32_t process, uint64_t id)
{
	uint32_t index = map_get(&walk->goroutine_by_key, goroutine_key(process, id));
	return index == NO_INDEX ? NULL : walk->goroutines.items[index];
}

static struct goroutine *obtain(struct walk *walk, uint32_t process, uint64_t id)
{
	struct goroutine *goroutine = find(walk, process, id);
	if (goroutine)
		return goroutine;
	if (walk->goroutines.count >= MAX_GOROUTINES)
		walk_give_up(walk, "it has more goroutines at once than weft can hold");
	goroutine = NEW(struct goroutine);
	*goroutine = (struct goroutine){
		.id = id,
		.process = process,
		.function = NO_INDEX,
		.creator = NO_INDEX,
		.reason = NO_INDEX,
		.thread = NO_INDEX,
	};
	map_put(&walk->goroutine_by_key, goroutine_key(process, id), (uint32_t)walk->goroutines.count);
	VEC_PUSH(&walk->goroutines, goroutine);
	judge(walk, goroutine);
	return goroutine;
}

static void bind(struct walk *walk, struct thread_state *thread, struct goroutine *goroutine)
{
	if (thread->goroutine)
		thread->goroutine->thread = NO_INDEX;
	if (goroutine)
		goroutine->thread = thread->index;
	thread->goroutine = goroutine;
	thread->task_id = goroutine ? goroutine->id : 0;
	thread->shown = thread->matches && (goroutine ? goroutine->shown : !filter_picks_goroutines(walk->filter));
}

static void leave(struct walk *walk, struct thread_state *thread)
{
	struct goroutine *goroutine = thread->goroutine;
	if (!goroutine)
		return;
	stack_abandon(walk, goroutine->stack, OUTCOME_UNFINISHED);
	goroutine->stack = thread_swap_stack(walk, thread, thread->scheduler_stack);
	thread->scheduler_stack = NULL;
	bind(walk, thread, NULL);
}

// Only lost events, or a second runtime, leave a goroutine on another thread.
static void take_over(struct walk *walk, struct thread_state *thread, struct goroutine *goroutine)
{
	if (goroutine->thread != NO_INDEX)
		leave(walk, &walk->threads[goroutine->thread]);
	leave(walk, thread);
	stack_focus(walk, thread->stack);
}

// The scheduler never returns, so its calls end here.
static void run(struct walk *walk, struct thread_state *thread, struct goroutine *goroutine, uint32_t sp)
{
	if (thread->goroutine != goroutine) {
		take_over(walk, thread, goroutine);
		stack_close_to(walk, thread, 0, OUTCOME_UNWOUND);
		stack_destroy(walk, thread->scheduler_stack);
		thread->scheduler_stack = thread_swap_stack(walk, thread, goroutine->stack);
		goroutine->stack = NULL;
		goroutine->state = TASK_RUNNING;
		bind(walk, thread, goroutine);
	}
	stack_unwind(walk, thread, sp, true);
}

static void forget(struct walk *walk, struct goroutine *goroutine, enum outcome outcome)
{
	if (goroutine->thread != NO_INDEX)
		bind(walk, &walk->threads[goroutine->thread], NULL);
	stack_abandon(walk, goroutine->stack, outcome);
	uint64_t key = goroutine_key(goroutine->process, goroutine->id);
	uint32_t index = map_get(&walk->goroutine_by_key, key);
	struct goroutine *last = VEC_POP(&walk->goroutines);
	map_remove(&walk->goroutine_by_key, key);
	if (last != goroutine) {
		walk->goroutines.items[index] = last;
		map_put(&walk->goroutine_by_key, goroutine_key(last->process, last->id), index);
	}
	VEC_FREE(&goroutine->labels);
	free(goroutine);
}

static void create(struct walk *walk, struct goroutine *goroutine, struct cursor more)
{
	goroutine->function = trace_function_in(walk->trace, cursor_uleb(&more));
	goroutine->creator = trace_function_in(walk->trace, cursor_uleb(&more));
	set_labels(goroutine, more);
	judge(walk, goroutine);
}

static void relabel(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	set_labels(thread->goroutine, event->more);
	judge(walk, thread->goroutine);
	bind(walk, thread, thread->goroutine);
	if (event->value)
		stack_close_to(walk, thread, 0, OUTCOME_UNFINISHED);
}

// Returns the goroutine that the event is about, if any.
static struct goroutine *apply(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	uint32_t process = walk->trace->threads.items[thread->index].process;
	struct goroutine *subject = thread->goroutine;
	switch (event->kind) {
	case EVENT_TASK_RUN:
		run(walk, thread, subject = obtain(walk, process, event->value), event->sp);
		break;
	case EVENT_TASK_BORROW:
		take_over(walk, thread, subject = obtain(walk, process, event->value));
		subject->from_c = true;
		bind(walk, thread, subject);
		break;
	case EVENT_TASK_RELEASE:
	case EVENT_END:
		bind(walk, thread, NULL);
		break;
	case EVENT_TASK_LEAVE:
		if (subject)
			stack_unwind(walk, thread, event->sp, true);
		leave(walk, thread);
		break;
	case EVENT_TASK_STATE:
		subject = obtain(walk, process, event->value);
		subject->state = (uint8_t)MIN(TASK_STATE_TO(event->detail), TASK_STOPPED);
		subject->reason = TASK_STATE_REASON(event->detail) - 1;
		break;
	case EVENT_TASK_CREATE:
		create(walk, subject = obtain(walk, process, event->value), event->more);
		break;
	case EVENT_TASK_LABELS:
		if (subject)
			relabel(walk, thread, event);
		break;
	case EVENT_GC:
		if (event->detail == GC_SUSPEND_BEGIN || event->detail == GC_SCAN_BEGIN)
			return find(walk, process, event->value);
		break;
	default:
		break;
	}
	return subject;
}

static bool is_under(struct walk *walk, const struct event *event, uint8_t within)
{
	if (!walk->under_by_stack)
		return true;
	bool has_stack = event->kind == EVENT_LOCK || event->kind == EVENT_SYSCALL;
	uint32_t function = has_stack ? walk->under_by_stack[trace_stack_in(walk->trace, event->value)] : NO_INDEX;
	if (function == NO_INDEX)
		return within & RULE_UNDER;
	if (walk->open_counts[function])
		walk->rules[function] |= RULE_TRACED;
	// An acquisition's stack may be assumed, so the traced calls know better.
	bool assumed = event->kind == EVENT_LOCK && (event->detail & LOCK_STEP_MASK) == LOCK_ACQUIRED;
	return (within & RULE_UNDER) || !assumed || !(walk->rules[function] & RULE_TRACED);
}

void scheduler_handle(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct goroutine *subject = apply(walk, thread, event);
	if (walk->visitor->sight) {
		uint8_t within = thread->stack->calls.count ? VEC_LAST(&thread->stack->calls).within : 0;
		struct event_context sighting = {
			.event = event,
			.thread = thread->index,
			.process = walk->trace->threads.items[thread->index].process,
			.thread_matches = thread->matches,
			.in_window = event->time_ns >= walk->from_ns && event->time_ns <= walk->to_ns,
			.time_ns = thread->last_ns,
			.clock = thread->clock_base + thread->stack->now,
			.current = thread->goroutine,
			.subject = subject,
			.shown = thread->shown,
			.tag = thread->stack->calls.count && walk->visitor->enter ? VEC_LAST(&thread->stack->calls).tag
										  : NO_INDEX,
			.off_cpu_ns = thread->off_cpu_ns,
			.stack = thread->stack,
			.in_place = (within & walk->needed_place) == walk->needed_place,
			.is_under = is_under(walk, event, within),
		};
		walk->visitor->sight(walk->visitor, &sighting);
	}
	if (event->kind == EVENT_TASK_STATE && TASK_STATE_TO(event->detail) == TASK_DEAD)
		forget(walk, subject, OUTCOME_UNWOUND);
	if (event->kind == EVENT_END) {
		stack_destroy(walk, thread->scheduler_stack);
		thread->scheduler_stack = NULL;
		walk->process_end_ns.items[walk->trace->threads.items[thread->index].process] = thread->last_ns;
	}
}

struct goroutine *scheduler_meet(struct walk *walk, const struct trace_task *known)
{
	struct goroutine *goroutine = obtain(walk, known->process, known->id);
	goroutine->function = known->function;
	goroutine->creator = known->creator;
	goroutine->state = (uint8_t)known->state;
	goroutine->reason = known->reason;
	set_labels(goroutine, known->labels);
	judge(walk, goroutine);
	if (walk->visitor->meet)
		walk->visitor->meet(walk->visitor, goroutine, known);
	return goroutine;
}

void scheduler_resume(struct walk *walk, struct thread_state *thread, uint64_t task_id)
{
	struct goroutine *goroutine = obtain(walk, walk->trace->threads.items[thread->index].process, task_id);
	if (goroutine->thread == NO_INDEX)
		bind(walk, thread, goroutine);
}

// It has not run within the window, so the visitor has yet to hear of its calls.
static void announce_parked(struct walk *walk, const struct goroutine *goroutine)
{
	struct stack *stack = goroutine->stack;
	struct thread_state last = {
		.stack = stack,
		.index = stack->left_thread,
		.shown = goroutine->shown && walk->threads[stack->left_thread].matches,
		.task_id = goroutine->id,
		.last_ns = stack->left_ns,
	};
	stack_announce(walk, &last);
}

void scheduler_forget(struct walk *walk, const bool *processes)
{
	for (size_t i = walk->goroutines.count; i-- > 0;)
		if (processes[walk->goroutines.items[i]->process])
			forget(walk, walk->goroutines.items[i], OUTCOME_UNFINISHED);
}

// A goroutine that is still parked has been so until its process ended.
void scheduler_finish(struct walk *walk)
{
	while (walk->goroutines.count) {
		struct goroutine *goroutine = VEC_LAST(&walk->goroutines);
		struct stack *stack = goroutine->stack;
		uint64_t end_ns = walk->process_end_ns.items[goroutine->process];
		if (stack && end_ns > stack->left_ns) {
			if (!stack->announced)
				announce_parked(walk, goroutine);
			stack_add_absence(stack, (end_ns - stack->left_ns) << CLOCK_SHIFT, 0);
			stack->left_ns = end_ns;
		}
		forget(walk, goroutine, OUTCOME_UNFINISHED);
	}
	VEC_FREE(&walk->goroutines);
	map_deinit(&walk->goroutine_by_key);
	free(walk->wanted_starts);
}
