#include "model/bookmark.h"

#include "model/switches.h"
#include "model/tasks.h"
#include "model/walk.h"

// Structures are kept as they are, and their pointers are replaced as they are read.
#define SAVE(out, value) bytes_append(out, &(value), sizeof(value))
#define RESTORE(in, value) cursor_copy(in, &(value), sizeof(value))

static void save_stack(byte_vec *out, const struct stack *stack)
{
	bytes_uleb(out, stack != NULL);
	if (!stack)
		return;
	SAVE(out, *stack);
	bytes_append(out, stack->calls.items, VEC_BYTES(&stack->calls));
	for (size_t i = 0; i < stack->calls.count; i++) {
		if (!stack->calls.items[i].has_payloads)
			continue;
		const struct call_payloads *payloads = &stack->payloads.items[i];
		SAVE(out, *payloads);
		bytes_append(out, payloads->bytes.items, payloads->bytes.count);
	}
}

static void restore_payloads(struct cursor *in, struct stack *stack, size_t index)
{
	VEC_EXTEND_TO(&stack->payloads, index + 1);
	struct call_payloads *payloads = &stack->payloads.items[index];
	RESTORE(in, *payloads);
	struct cursor bytes = cursor_slice(in, payloads->bytes.count);
	payloads->bytes = (byte_vec){0};
	bytes_append(&payloads->bytes, bytes.at, cursor_left(&bytes));
}

static struct stack *restore_stack(struct walk *walk, struct cursor *in)
{
	if (!cursor_uleb(in))
		return NULL;
	struct stack *stack = NEW(struct stack);
	RESTORE(in, *stack);
	size_t count = stack->calls.count;
	memset(&stack->calls, 0, sizeof(stack->calls));
	memset(&stack->payloads, 0, sizeof(stack->payloads));
	stack->own_counts = NULL;
	if (!walk_reserve_calls(walk, stack, count))
		cursor_fail(in);
	stack->calls.count = in->failed ? 0 : count;
	cursor_copy(in, stack->calls.items, VEC_BYTES(&stack->calls));
	for (size_t i = 0; i < stack->calls.count; i++)
		if (stack->calls.items[i].has_payloads)
			restore_payloads(in, stack, i);
	return stack;
}

static void restore_task(struct walk *walk, struct cursor *in)
{
	struct runtime_task saved;
	RESTORE(in, saved);
	struct trace_task known = {
		.id = saved.id,
		.process = saved.process,
		.function = saved.function,
		.creator = saved.creator,
		.state = saved.state,
		.reason = saved.reason,
		.labels = cursor_slice(in, saved.labels.count),
	};
	struct runtime_task *task = tasks_meet(walk, &known);
	task->is_borrower = saved.is_borrower;
	task->stack = restore_stack(walk, in);
}

static void restore_thread(struct walk *walk, struct cursor *in)
{
	struct thread_state saved;
	RESTORE(in, saved);
	saved.task = NULL;
	saved.stack = restore_stack(walk, in);
	saved.scheduler_stack = restore_stack(walk, in);
	struct thread_state *thread = &walk->threads[saved.index];
	*thread = saved;
	if (saved.task_id)
		tasks_resume(walk, thread, saved.task_id);
}

void bookmark_save(const struct walk *walk, byte_vec *out)
{
	SAVE(out, *walk);
	bytes_append(out, walk->process_end_ns.items, VEC_BYTES(&walk->process_end_ns));
	VEC_EACH(task, &walk->tasks.live) {
		SAVE(out, **task);
		bytes_append(out, (*task)->labels.items, (*task)->labels.count);
		save_stack(out, (*task)->stack);
	}
	VEC_EACH(stack, &walk->parked.stacks)
		save_stack(out, *stack);
	for (uint32_t i = 0; i < walk->thread_count; i++) {
		const struct thread_state *thread = &walk->threads[i];
		if (!thread->stack)
			continue;
		SAVE(out, *thread);
		save_stack(out, thread->stack);
		save_stack(out, thread->scheduler_stack);
	}
}

void bookmark_restore(struct walk *walk, struct cursor in)
{
	struct walk saved;
	RESTORE(&in, saved);
	cursor_copy(&in, walk->process_end_ns.items, VEC_BYTES(&walk->process_end_ns));
	for (size_t i = 0; i < saved.tasks.live.count && !in.failed; i++)
		restore_task(walk, &in);
	for (size_t i = 0; i < saved.parked.stacks.count && !in.failed; i++) {
		struct stack *stack = restore_stack(walk, &in);
		if (stack)
			switches_park(walk, stack, stack->key);
	}
	while (cursor_left(&in))
		restore_thread(walk, &in);

	walk->stacks.created = saved.stacks.created;
	walk->parked.spawns = saved.parked.spawns;
	walk->parked.copied_calls = saved.parked.copied_calls;
	walk->graft.steps = saved.graft.steps;
	walk->event_ns = saved.event_ns;
	walk->last_unseen_id = saved.last_unseen_id;
	walk->checkpoint_ns = saved.checkpoint_ns;
	walk->past_window = saved.past_window;
	walk->rounds_past_window = saved.rounds_past_window;
	walk->summary = saved.summary;
	walk_tag_again(walk);
}
