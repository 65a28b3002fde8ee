#include "model/tasks.h"

#include "model/frames.h"
#include "model/hooks.h"

enum {
	// A few bytes of a trace can stand for millions of events, so what they can make a reader hold is limited.
	MAX_LIVE_TASKS = 1 << 22,
};

static void judge(struct walk *walk, struct runtime_task *task)
{
	task->shown = filter_match_task(walk->rules.filter, walk->rules.wanted_starts, task->id, task->function,
					runtime_task_labels(task));
}

static void set_labels(struct runtime_task *task, struct cursor labels)
{
	task->labels.count = 0;
	bytes_append(&task->labels, labels.at, cursor_left(&labels));
}

static struct runtime_task *obtain(struct walk *walk, uint32_t process, uint64_t id)
{
	struct runtime_task *task = task_table_find(&walk->tasks, process, id);
	if (task)
		return task;
	if (walk->tasks.live.count >= MAX_LIVE_TASKS)
		walk_give_up(walk, task_terms()->too_many_live);
	task = task_table_add(&walk->tasks, process, id);
	judge(walk, task);
	return task;
}

static void bind(struct walk *walk, struct thread_state *thread, struct runtime_task *task)
{
	if (thread->task)
		thread->task->thread = NO_INDEX;
	if (task)
		task->thread = thread->index;
	thread->task = task;
	thread->task_id = task ? task->id : 0;
	bool task_matches = task ? task->shown : !filter_picks_tasks(walk->rules.filter);
	thread->shown = thread->matches && task_matches;
}

static void leave(struct walk *walk, struct thread_state *thread)
{
	struct runtime_task *task = thread->task;
	if (!task)
		return;
	frames_abandon(walk, task->stack, OUTCOME_UNFINISHED);
	task->stack = frames_swap_stack(walk, thread, thread->scheduler_stack);
	thread->scheduler_stack = NULL;
	bind(walk, thread, NULL);
}

// Only lost events, or a second runtime, leave a task on another thread.
static void take_over(struct walk *walk, struct thread_state *thread, struct runtime_task *task)
{
	if (task->thread != NO_INDEX)
		leave(walk, &walk->threads[task->thread]);
	leave(walk, thread);
	stack_focus(&walk->stacks, thread->stack);
}

// The scheduler never returns, so its calls end here.
static void run(struct walk *walk, struct thread_state *thread, struct runtime_task *task, uint32_t sp)
{
	if (thread->task != task) {
		take_over(walk, thread, task);
		frames_close_to(walk, thread, 0, OUTCOME_UNWOUND);
		stack_destroy(&walk->stacks, thread->scheduler_stack);
		thread->scheduler_stack = frames_swap_stack(walk, thread, task->stack);
		task->stack = NULL;
		task->state = TASK_RUNNING;
		bind(walk, thread, task);
	}
	frames_unwind(walk, thread, sp, true);
}

void tasks_end(struct walk *walk, struct runtime_task *task, enum outcome outcome)
{
	if (task->thread != NO_INDEX)
		bind(walk, &walk->threads[task->thread], NULL);
	frames_abandon(walk, task->stack, outcome);
	task_table_remove(&walk->tasks, task);
}

static void create(struct walk *walk, struct runtime_task *task, struct cursor more)
{
	task->function = trace_function_in(walk->trace, cursor_uleb(&more));
	task->creator = trace_function_in(walk->trace, cursor_uleb(&more));
	set_labels(task, more);
	judge(walk, task);
}

static void relabel(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	set_labels(thread->task, event->more);
	judge(walk, thread->task);
	bind(walk, thread, thread->task);
	if (event->value)
		frames_close_to(walk, thread, 0, OUTCOME_UNFINISHED);
}

struct runtime_task *tasks_apply(struct walk *walk, struct thread_state *thread, const struct event *event)
{
	uint32_t process = trace_process_of(walk->trace, thread->index);
	struct runtime_task *subject = thread->task;
	switch (event->kind) {
	case EVENT_TASK_RUN:
		subject = obtain(walk, process, event->value);
		run(walk, thread, subject, event->sp);
		break;
	case EVENT_TASK_BORROW:
		subject = obtain(walk, process, event->value);
		take_over(walk, thread, subject);
		subject->is_borrower = true;
		bind(walk, thread, subject);
		break;
	case EVENT_TASK_RELEASE:
	case EVENT_END:
		bind(walk, thread, NULL);
		break;
	case EVENT_TASK_LEAVE:
		if (subject)
			frames_unwind(walk, thread, event->sp, true);
		leave(walk, thread);
		break;
	case EVENT_TASK_STATE:
		subject = obtain(walk, process, event->value);
		subject->state = (uint8_t)MIN(TASK_STATE_TO(event->detail), TASK_STOPPED);
		subject->reason = TASK_STATE_REASON(event->detail) - 1;
		break;
	case EVENT_TASK_CREATE:
		subject = obtain(walk, process, event->value);
		create(walk, subject, event->more);
		break;
	case EVENT_TASK_LABELS:
		if (subject)
			relabel(walk, thread, event);
		break;
	default:
		break;
	}
	return subject;
}

struct runtime_task *tasks_meet(struct walk *walk, const struct trace_task *known)
{
	struct runtime_task *task = obtain(walk, known->process, known->id);
	task->function = known->function;
	task->creator = known->creator;
	task->state = (uint8_t)known->state;
	task->reason = known->reason;
	set_labels(task, known->labels);
	judge(walk, task);
	if (walk->visitor->meet)
		walk->visitor->meet(walk->visitor, task, known);
	return task;
}

void tasks_resume(struct walk *walk, struct thread_state *thread, uint64_t task_id)
{
	struct runtime_task *task = obtain(walk, trace_process_of(walk->trace, thread->index), task_id);
	if (task->thread == NO_INDEX)
		bind(walk, thread, task);
}

// It has not run within the window, so the visitor has yet to hear of its calls.
static void announce_parked(struct walk *walk, const struct runtime_task *task)
{
	struct stack *stack = task->stack;
	struct thread_state last = {
		.stack = stack,
		.index = stack->left.thread,
		.shown = task->shown && walk->threads[stack->left.thread].matches,
		.task_id = task->id,
		.last_ns = stack->left.time_ns,
	};
	frames_announce(walk, &last);
}

void tasks_forget(struct walk *walk, const bool *processes)
{
	for (size_t i = walk->tasks.live.count; i-- > 0;)
		if (processes[walk->tasks.live.items[i]->process])
			tasks_end(walk, walk->tasks.live.items[i], OUTCOME_UNFINISHED);
}

// A task that is still parked has been so until its process ended.
void tasks_finish(struct walk *walk)
{
	while (walk->tasks.live.count) {
		struct runtime_task *task = VEC_LAST(&walk->tasks.live);
		struct stack *stack = task->stack;
		uint64_t end_ns = walk->process_end_ns.items[task->process];
		if (stack && end_ns > stack->left.time_ns) {
			if (!stack->announced)
				announce_parked(walk, task);
			stack_add_absence(stack, (end_ns - stack->left.time_ns) << CLOCK_SHIFT, 0);
			stack->left.time_ns = end_ns;
		}
		tasks_end(walk, task, OUTCOME_UNFINISHED);
	}
	task_table_deinit(&walk->tasks);
}
