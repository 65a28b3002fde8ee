#include "model/events.h"

#include "model/demotions.h"
#include "model/frames.h"
#include "model/graft.h"
#include "model/hooks.h"
#include "model/run_up.h"
#include "model/steps.h"
#include "model/switches.h"
#include "model/tasks.h"

static void pass_time(const struct walk *walk, struct thread_state *thread, uint64_t time_ns, uint64_t stall_ns)
{
	struct pace pace = pace_of(thread);
	time_ns = MIN(MAX(time_ns, pace.last_ns), walk->to_ns);
	pace.last_ns += MIN(stall_ns, time_ns - pace.last_ns);
	step_time(&pace, time_ns, walk->cost);
	// Outside the window no time passes, so none is taken out.
	if (!thread->stack->announced || time_ns == walk->to_ns)
		pace.events--;
	pace_store(thread, pace);
}

static void pass_early_time(const struct walk *walk, struct thread_state *thread, uint64_t time_ns, uint64_t stall_ns)
{
	uint64_t gap_ns = thread->early_ns ? time_ns - MIN(thread->early_ns, time_ns) : 0;
	struct pace pace = {.debt = thread->early_debt, .last_ns = MIN(stall_ns, gap_ns)};
	step_time(&pace, gap_ns, walk->cost);
	thread->stack->early_cost += (gap_ns << CLOCK_SHIFT) - pace.now;
	thread->early_ns = time_ns;
	thread->early_debt = pace.debt;
}

static void note_loss(struct walk *walk, struct thread_state *thread, const struct event *event, uint64_t before)
{
	struct stack *stack = thread->stack;
	// Calls are cut off before a loss that is past the window.
	for (size_t i = event->time_ns <= walk->to_ns ? stack->calls.count : 0; i-- > 0;) {
		struct open_call *call = &stack->calls.items[i];
		// The last loss has marked it and its callers. A demotion marks only the one call.
		if (call->spans_loss && call->start_ns < stack->lost_ns)
			break;
		call->spans_loss = true;
	}
	stack->lost_ns = event->time_ns;
	// Nobody knows whose time that was.
	if (stack->calls.count)
		VEC_LAST(&stack->calls).children += clock_to_ns(stack->now) - clock_to_ns(before);
	walk->summary.lost_events += event->value;
	if (walk->visitor->lost && thread->shown && stack->announced && event->time_ns <= walk->to_ns)
		walk->visitor->lost(walk->visitor, thread->index, event->time_ns, event->value);
}

static void note_off_cpu(const struct walk *walk, struct thread_state *thread, const struct event *event,
			 uint64_t elapsed_ns)
{
	bool slept_in_syscall = event->kind == EVENT_SYSCALL_END && event->value;
	bool ended_in_syscall = event->kind == EVENT_END && thread->in_syscall;
	thread->off_cpu_ns = 0;
	if (event->kind == EVENT_OFF_CPU) {
		// The event comes at the end of the time off the CPU, some or all of which may lie past the window.
		uint64_t past_window_ns = event->time_ns - MIN(event->time_ns, walk->to_ns);
		uint64_t away_ns = event->value - MIN(event->value, past_window_ns);
		thread->off_cpu_ns = MIN(away_ns, elapsed_ns);
	} else if (walk->trace->start.kernel == KERNEL_NONE && (slept_in_syscall || ended_in_syscall)) {
		// Without the kernel's events, all of a system call that slept is taken for sleep.
		thread->off_cpu_ns = elapsed_ns;
	}
	thread->in_syscall = event->kind == EVENT_SYSCALL;
	if (thread->stack->calls.count)
		VEC_LAST(&thread->stack->calls).off_cpu_ns += thread->off_cpu_ns;
}

static void begin_thread(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	thread->stack = stack_create(&walk->stacks);
	thread->last_ns = MIN(MAX(event->time_ns, walk->from_ns), walk->to_ns);
	thread->born_ns = event->time_ns;
}

static bool takes_totals(const struct walk *walk)
{
	return walk->visitor->totals && !(walk->rules.needed_place & RULE_UNDER) &&
	       !filter_picks_tasks(walk->rules.filter);
}

// These say what some calls came to, and take no time. Which calls they were inside is not known.
static void note_totals(struct walk *walk, const struct thread_state *thread, const struct event *event)
{
	walk->summary.calls += event->value;
	bool is_shown = walk->rules.by_function.items[event->detail] & RULE_SHOWN;
	if (!is_shown || !thread->matches || !walk_has_time(walk, event->time_ns))
		return;
	if (takes_totals(walk))
		walk->visitor->totals(walk->visitor, thread->index, event);
	else
		walk->summary.unplaced_calls += event->value;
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
	if (walk->rules.filter->raw)
		ns += inner_events * walk->trace->start.probe_cost_ps / 1000;
	// Clipping each interval at zero, as the recorder did, gives a little more time than clipping their sum.
	uint64_t taken_ns = MIN(ns, clock_to_ns(elapsed));
	stack->now = MAX(stack->now, before + (taken_ns << CLOCK_SHIFT));
	VEC_LAST(&stack->calls).children += taken_ns;
	VEC_LAST(&stack->calls).children_events += MIN(inner_events, events);
}

static struct event_stack stack_of(const struct trace *trace, const struct event *event)
{
	struct event_stack found = {0};
	if (event->kind == EVENT_SYSCALL)
		return (struct event_stack){.stack = trace_stack_in(trace, event->value)};
	FEATURES_WITH(i, model, find_stack) {
		if (FEATURES[i]->model->find_stack(trace, event, &found))
			break;
	}
	return found;
}

// `within` is what the traced calls say.
static bool is_under(struct walk *walk, const struct event *event, uint8_t within)
{
	if (!walk->rules.under_by_stack)
		return true;
	bool by_calls = within & RULE_UNDER;
	struct event_stack own = stack_of(walk->trace, event);
	uint32_t function = walk->rules.under_by_stack[own.stack];
	if (function == NO_INDEX)
		return by_calls;
	if (walk->stacks.open_counts[function])
		walk->rules.by_function.items[function] |= RULE_TRACED;
	bool calls_know_better = own.is_assumed && (walk->rules.by_function.items[function] & RULE_TRACED);
	return by_calls || !calls_know_better;
}

static void tell_visitor(struct walk *walk, const struct thread_state *thread, const struct event *event,
			 const struct runtime_task *subject)
{
	const struct stack *stack = thread->stack;
	uint8_t within = stack_within(stack);
	struct event_context now = {
		.event = event,
		.thread = thread->index,
		.process = trace_process_of(walk->trace, thread->index),
		.task = task_on_thread(thread->index, thread->task_id),
		.time_ns = thread->last_ns,
		.clock = thread->clock_base + stack->now,
		.off_cpu_ns = thread->off_cpu_ns,
		.born_ns = thread->born_ns,
		.calls = stack->calls.items,
		.call_count = stack->calls.count,
		.stack = stack->id,
		.current = thread->task,
		.subject = subject,
		.tasks = &walk->tasks,
		.in_window = walk_has_time(walk, event->time_ns),
		.thread_matches = thread->matches,
		.shown = thread->shown,
		.in_place = rules_allow_place(&walk->rules, within),
		.is_under = is_under(walk, event, within),
	};
	walk->visitor->on_event(walk->visitor, &now);
}

// For every kind that `on_event` hears of.
static void pass_on(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct runtime_task *subject = tasks_apply(walk, thread, event);
	if (walk->visitor->on_event)
		tell_visitor(walk, thread, event, subject);
	if (event->kind == EVENT_TASK_STATE && TASK_STATE_TO(event->detail) == TASK_DEAD)
		tasks_end(walk, subject, OUTCOME_UNWOUND);
}

static void end_thread(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	frames_close_to(walk, thread, 0, OUTCOME_UNFINISHED);
	pass_on(walk, thread, event);
	walk->process_end_ns.items[trace_process_of(walk->trace, thread->index)] = thread->last_ns;
	stack_destroy(&walk->stacks, thread->scheduler_stack);
	stack_destroy(&walk->stacks, thread->stack);
	thread->scheduler_stack = NULL;
	thread->stack = NULL;
}

static void switch_stacks(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	uint32_t sp = switches_land(walk, thread, event);
	if (event->detail & EVENT_SWITCH_RETURNS) {
		frames_unwind(walk, thread, event->sp, true);
		events_handle(walk, thread,
			      &(struct event){.kind = EVENT_EXIT, .sp = event->sp, .time_ns = event->time_ns});
	}
	frames_unwind(walk, thread, sp, true);
}

// `before` is where the stack's clock stood at the thread's previous event.
static void handle_other(struct walk *walk, struct thread_state *thread, const struct event *event, uint64_t before)
{
	note_off_cpu(walk, thread, event, clock_to_ns(thread->stack->now) - clock_to_ns(before));
	if (walk->visitor->spawn && (event->kind == EVENT_SPAWN || event->kind == EVENT_BORN))
		walk->visitor->spawn(walk->visitor, thread->index, event);
	switch (event->kind) {
	case EVENT_LOST:
		note_loss(walk, thread, event, before);
		break;
	case EVENT_FOUND:
		if (!walk->visitor->ignores_calls)
			frames_add_found(walk, thread, event);
		break;
	case EVENT_SUSPEND:
		switches_suspend(thread, event);
		break;
	case EVENT_SWITCH:
		switch_stacks(walk, thread, event);
		break;
	case EVENT_SIGNAL_STACK:
		switches_enter_signal_stack(thread->stack, event);
		break;
	case EVENT_SPAWN:
		switches_spawn(walk, thread, event);
		break;
	case EVENT_BORN:
		switches_be_born(walk, thread, event);
		break;
	case EVENT_END:
		end_thread(walk, thread, event);
		break;
	default:
		pass_on(walk, thread, event);
	}
	// The thread may be on another stack now.
	if (thread->stack && demotions_are_pending(walk, thread->stack)) {
		stack_focus(&walk->stacks, thread->stack);
		demotions_apply(walk, thread, event->time_ns);
	}
}

static void handle_call(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	bool is_entry = event->kind == EVENT_ENTER;
	if (is_entry && thread->task)
		switches_check_entry(thread, event->sp);
	frames_step(walk, thread, event);
	// Its thread was in the probe when the function was demoted.
	if (is_entry && stack->demotions_seen && stack->calls.count && demotions_include(walk, thread, event->detail))
		frames_close_chain(walk, thread, event->sp, OUTCOME_ESTIMATED, stack->now);
}

// A call that left by a tail call, and whose frame turns out to be gone, ended before the window that now opens.
static void drop_unseen_returns(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	const struct open_call *top = stack_top(stack);
	if (!walk->from_ns || !top || !top->tail_call_at)
		return;
	uint32_t sp = event->sp;
	if (!event_kind_is_of_call(event->kind)) {
		struct next_event next = lookahead_find(&walk->lookahead, walk->trace, thread->index, walk->from_ns);
		// An earlier one was on another stack.
		if (!next.is_of_call || next.time_ns < MIN(event->time_ns, walk->to_ns))
			return;
		sp = next.sp;
	}
	if (stack_has_left_signal_stack(stack, sp))
		return;
	for (; top && top->tail_call_at && is_above(sp, top->sp); top = stack_top(stack))
		frames_close_chain(walk, thread, top->sp, OUTCOME_ESTIMATED, top->tail_call_at);
}

// Brings the thread's open calls up to date with demotions, and with the window.
static void prepare_stack(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	struct stack *stack = thread->stack;
	stack_focus(&walk->stacks, stack);
	walk->event_ns = event->time_ns;
	if (demotions_are_pending(walk, stack))
		demotions_apply(walk, thread, event->time_ns);
	if (event->time_ns >= walk->from_ns && !stack->announced) {
		drop_unseen_returns(walk, thread, event);
		frames_announce(walk, thread);
	}
}

// No probe ran, so the calls and their times are as they would be without it.
static void note_sample(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	walk->summary.samples++;
	thread->sampled_ns = MAX(thread->sampled_ns, event->time_ns);
	bool is_wanted = walk->visitor->sample && trace_has_samples(walk->trace) && thread->shown;
	if (!is_wanted || !walk_has_time(walk, event->time_ns))
		return;
	if (thread->stack && !(event->detail & SAMPLE_LATE))
		prepare_stack(walk, thread, event);
	graft_sample(walk, thread, event);
}

// How much of the time before the event was weft's doing.
static uint64_t stall_before(const struct walk *walk, const struct event *event)
{
	if (event->kind != EVENT_STALL && event->kind != EVENT_END)
		return 0;
	if (walk->rules.filter->raw)
		return 0;
	uint64_t stall_ns = event->kind == EVENT_STALL ? event->value : event->detail * NS_PER_US;
	uint64_t past_window_ns = event->time_ns - MIN(event->time_ns, walk->to_ns);
	return stall_ns - MIN(stall_ns, past_window_ns);
}

void events_handle(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	// From here on, an entry or an exit has a value if it has a payload that is wanted.
	struct event plain;
	if (event_kind_has_payload(event->kind)) {
		plain = *event;
		plain.kind = event->kind == EVENT_ENTER_WITH ? EVENT_ENTER : EVENT_EXIT;
		plain.value = walk->visitor->wants_payloads ? event->value : 0;
		event = &plain;
	}
	if (event->kind == EVENT_COUNT || event->kind == EVENT_TOTALS) {
		note_totals(walk, thread, event);
		return;
	}

	if (event->kind == EVENT_SAMPLE) {
		note_sample(walk, thread, event);
		return;
	}
	if (!thread->stack)
		begin_thread(walk, thread, event);
	struct stack *stack = thread->stack;
	uint64_t before = stack->now;
	prepare_stack(walk, thread, event);
	if (event->time_ns < walk->from_ns)
		pass_early_time(walk, thread, event->time_ns, stall_before(walk, event));
	if (event->kind == EVENT_ELIDED) {
		note_elided(walk, thread, event);
		return;
	}

	pass_time(walk, thread, event->time_ns, stall_before(walk, event));
	if (stack->floor_kind != FLOOR_NONE && event->kind != EVENT_SIGNAL_STACK)
		switches_check_floor(walk, thread, event);
	if (!event_kind_is_of_call(event->kind))
		handle_other(walk, thread, event, before);
	else if (!walk->visitor->ignores_calls)
		handle_call(walk, thread, event);
}

static void run_ordinary(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			 struct event_run *run)
{
	step_ordinary(walk, thread, chunk, run, walk->visitor->enter, walk->visitor->leave);
}

// Only lets their time pass. It stops before any event that has more than a symbol and a short delta.
static void skip_calls(struct thread_state *thread, const struct event_chunk *chunk, struct event_run *run)
{
	const struct shape *shapes = chunk->shapes.items;
	const size_t shape_count = chunk->shapes.count, end = run->end;
	uint64_t time_ns = run->time_ns;
	uint32_t sp = run->sp;
	size_t at = run->next;
	for (; at < end; at++) {
		size_t symbol = chunk->symbols[at];
		if (symbol >= shape_count || chunk->deltas[at] == DELTA_ESCAPE ||
		    shapes[symbol].kind >= FIRST_EVENT_WITH_VALUE)
			break;
		time_ns += chunk->deltas[at];
		sp += shapes[symbol].sp_change;
	}
	if (at > run->next)
		thread->last_ns = MAX(thread->last_ns, time_ns);
	run->next = at;
	run->time_ns = time_ns;
	run->sp = sp;
}

static bool is_ready_for_ordinary(const struct walk *walk, const struct stack *stack)
{
	bool is_focused = stack && stack == walk->stacks.focus;
	return is_focused && stack->floor_kind == FLOOR_NONE && stack->calls.count;
}

bool events_run(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk, struct event_run *run,
		uint64_t limit_ns, struct event *held)
{
	struct call_visitor *visitor = walk->visitor;
	if (thread->last_ns == BEFORE_PART)
		thread->last_ns = thread->first_ns = run->time_ns;
	while (run->next < run->end && !visitor->done) {
		event_run_read(chunk, run, held);
		visitor->position = run->next - 1;
		if (held->time_ns > walk->to_ns && !visitor->on_event) {
			walk->past_window = true;
			// It may have begun within the window.
			if (held->kind == EVENT_STALL && thread->stack)
				events_handle(walk, thread, held);
			break;
		}
		// A thread's first event gives its stack a number.
		bool is_shared = !thread->stack || !event_kind_is_of_call(held->kind);
		if (held->time_ns > limit_ns && (visitor->in_time_order || is_shared))
			return true;
		events_handle(walk, thread, held);
		if (visitor->ignores_calls && thread->stack) {
			skip_calls(thread, chunk, run);
			continue;
		}
		if (visitor->in_time_order || !is_ready_for_ordinary(walk, thread->stack))
			continue;
		if (!thread->stack->announced)
			run_up_skip(walk, thread, chunk, run);
		else if (visitor->run_ordinary)
			visitor->run_ordinary(walk, thread, chunk, run);
		else
			run_ordinary(walk, thread, chunk, run);
	}
	return false;
}
