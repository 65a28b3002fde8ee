#include "model/walk.h"

#include "base/parallel.h"
#include "model/demotions.h"
#include "model/events.h"
#include "model/graft.h"
#include "model/steps.h"
#include "model/switches.h"
#include "model/tasks.h"

void walk_init(struct walk *walk, struct trace *trace, struct filter *filter, struct call_visitor *visitor)
{
	uint64_t from_ns = MAX(filter->from_ns, trace->from_ns);
	*walk = (struct walk){
		.trace = trace,
		.visitor = visitor,
		.from_ns = MIN(from_ns, filter->to_ns),
		.to_ns = filter->to_ns,
		.cost = filter->raw ? 0 : (trace->start.probe_cost_ps << CLOCK_SHIFT) / 1000,
	};
	rules_init(&walk->rules, trace, filter);
	walk_grow(walk);
}

void walk_apply_filter(struct walk *walk)
{
	// Several walks may share a filter, whose patterns note what they have met.
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	LOCK_SCOPE(&lock);
	struct filter *filter = walk->rules.filter;
	rules_match(&walk->rules, walk->trace, walk->visitor->on_event != NULL);
	AUTO_FREE bool *matches = filter_match_threads(&filter->threads, walk->trace);
	for (uint32_t i = 0; i < walk->thread_count; i++) {
		struct thread_state *thread = &walk->threads[i];
		thread->matches = matches[i] || !filter->threads.count;
		thread->shown = thread->matches && !filter_picks_tasks(filter);
	}
}

void walk_grow(struct walk *walk)
{
	const struct trace *trace = walk->trace;
	stack_pool_grow(&walk->stacks, trace->functions.count);
	rules_grow(&walk->rules, trace);
	if (trace->threads.count > walk->thread_count)
		walk->threads = must_realloc(walk->threads, trace->threads.count, sizeof(*walk->threads));
	while (walk->thread_count < trace->threads.count) {
		uint32_t index = walk->thread_count++;
		walk->threads[index] = (struct thread_state){.index = index, .matches = true, .shown = true};
	}
	VEC_EXTEND_TO(&walk->process_end_ns, trace->processes.count);
}

void walk_finish(struct walk *walk)
{
	// In a trace that was cut short, or read in part, threads have no end of their own.
	const struct event end = {.kind = EVENT_END, .time_ns = walk->summary.duration_ns};
	for (uint32_t i = 0; i < walk->thread_count; i++) {
		struct thread_state *thread = &walk->threads[i];
		if (thread->last_ns == BEFORE_PART)
			thread->last_ns = MIN(end.time_ns, walk->to_ns);
		if (thread->stack)
			events_handle(walk, thread, &end);
	}
	switches_finish(walk);
	tasks_finish(walk);

	rules_deinit(&walk->rules);
	stack_pool_deinit(&walk->stacks);
	free(walk->threads);
	VEC_FREE(&walk->process_end_ns);
	demotions_deinit(&walk->demotions);
	graft_deinit(&walk->graft);
	lookahead_deinit(&walk->lookahead);
}

void walk_discard(struct walk *walk)
{
	walk->visitor = &(struct call_visitor){0};
	walk_finish(walk);
	walk->visitor = NULL;
}

placed_stack_vec walk_list_stacks(const struct walk *walk)
{
	placed_stack_vec stacks = {0};
	for (uint32_t i = 0; i < walk->thread_count; i++) {
		const struct thread_state *thread = &walk->threads[i];
		if (thread->stack)
			VEC_PUSH(&stacks, (struct placed_stack){PLACE_THREAD, i, thread->stack});
		if (thread->scheduler_stack)
			VEC_PUSH(&stacks, (struct placed_stack){PLACE_SCHEDULER, i, thread->scheduler_stack});
	}
	VEC_EACH(entry, &walk->tasks.live) {
		const struct runtime_task *task = *entry;
		uint64_t key = runtime_task_key(task->process, task->id);
		if (task->stack)
			VEC_PUSH(&stacks, (struct placed_stack){PLACE_TASK, key, task->stack});
	}
	VEC_EACH(stack, &walk->parked.stacks)
		VEC_PUSH(&stacks, (struct placed_stack){PLACE_PARKED, (*stack)->key, *stack});
	return stacks;
}

void walk_tag_again(struct walk *walk)
{
	AUTO_VEC placed_stack_vec stacks = walk_list_stacks(walk);
	VEC_EACH(placed, &stacks) {
		struct stack *stack = placed->stack;
		struct thread_state nobody = {.stack = stack};
		for (size_t i = 0; stack->announced && i < stack->calls.count; i++)
			step_show(walk, &nobody, &stack->calls.items[i], i > 0, 0, walk->visitor->enter);
	}
}
