#include "model/live.h"

#include "model/checkpoint.h"
#include "model/chunks.h"
#include "model/demotions.h"
#include "model/events.h"
#include "model/switches.h"
#include "model/tasks.h"
#include "model/walk.h"

struct live_walk {
	struct walk walk;
	struct filter filter;
};

struct live_walk *live_walk_create(struct trace *outline, struct call_visitor *visitor)
{
	struct live_walk *live = NEW(struct live_walk);
	live->filter = FILTER_EVERYTHING;
	walk_init(&live->walk, outline, &live->filter, visitor);
	return live;
}

void live_walk_destroy(struct live_walk *live)
{
	if (!live)
		return;
	walk_grow(&live->walk);
	walk_discard(&live->walk);
	free(live);
}

void live_walk_chunk(struct live_walk *live, struct event_chunk *chunk)
{
	walk_grow(&live->walk);
	walk_chunk(&live->walk, chunk);
}

void live_walk_event(struct live_walk *live, uint32_t thread, const struct event *event)
{
	walk_grow(&live->walk);
	events_handle(&live->walk, &live->walk.threads[thread], event);
}

void live_walk_meet(struct live_walk *live, const struct trace_task *known)
{
	walk_grow(&live->walk);
	tasks_meet(&live->walk, known);
}

void live_walk_save(struct live_walk *live, byte_vec *checkpoint, byte_vec *starts)
{
	AUTO_VEC placed_stack_vec stacks = walk_list_stacks(&live->walk);
	demotions_flag_interrupted(&live->walk, &stacks);
	checkpoint_save(&live->walk, checkpoint, starts);
}

static void forget_thread(struct walk *walk, struct thread_state *thread)
{
	if (thread->stack)
		events_handle(walk, thread, &(struct event){.kind = EVENT_END, .time_ns = thread->last_ns});
	*thread = (struct thread_state){.index = thread->index, .matches = true, .shown = true};
}

void live_walk_forget(struct live_walk *live, const index_vec *threads, const index_vec *processes)
{
	struct walk *walk = &live->walk;
	struct call_visitor *visitor = walk->visitor;
	struct call_visitor nobody = {0};
	walk_grow(walk);
	walk->visitor = &nobody;
	VEC_EACH(thread, threads)
		forget_thread(walk, &walk->threads[*thread]);
	AUTO_FREE bool *has_ended = NEW_ARRAY(bool, walk->trace->processes.count);
	VEC_EACH(process, processes)
		has_ended[*process] = true;
	switches_forget(walk, has_ended);
	tasks_forget(walk, has_ended);
	walk->visitor = visitor;
}

size_t live_walk_find_last_threads(struct live_walk *live, bool *threads)
{
	AUTO_VEC placed_stack_vec stacks = walk_list_stacks(&live->walk);
	VEC_EACH(placed, &stacks)
		if (placed->place == PLACE_TASK || placed->place == PLACE_PARKED)
			threads[placed->stack->left.thread] = true;
	return stacks.count;
}

void live_walk_renumber_demotions(struct live_walk *live, const uint32_t *new_counts)
{
	AUTO_VEC placed_stack_vec stacks = walk_list_stacks(&live->walk);
	VEC_EACH(placed, &stacks)
		placed->stack->demotions_seen = new_counts[placed->stack->demotions_seen];
	demotions_deinit(&live->walk.demotions);
	live->walk.demotions = (struct demotion_index){0};
}

static void add_view(live_stack_view_vec *views, const struct stack *stack, struct live_stack_view view)
{
	view.calls = stack->calls.items;
	view.count = stack->calls.count;
	if (view.count)
		VEC_PUSH(views, view);
}

live_stack_view_vec live_walk_view_stacks(const struct live_walk *live)
{
	const struct walk *walk = &live->walk;
	live_stack_view_vec views = {0};
	for (const struct thread_state *thread = walk->threads; thread < walk->threads + walk->thread_count; thread++)
		if (thread->stack)
			add_view(&views, thread->stack,
				 (struct live_stack_view){.thread = thread->index, .task = thread->task});
	VEC_EACH(task, &walk->tasks.live) {
		const struct stack *stack = (*task)->stack;
		if (stack)
			add_view(&views, stack, (struct live_stack_view){.thread = stack->left.thread, .task = *task});
	}
	return views;
}
