#include "model/checkpoint.h"

#include "model/switches.h"
#include "model/tasks.h"
#include "model/walk.h"

enum call_flag {
	CALL_INHERITED = 1,
	CALL_JUMPED = 2,
	CALL_SPANS_LOSS = 4,
	CALL_FOUND = 8,
};

#define PUT(out, ...) put_numbers(out, (const uint64_t[]){__VA_ARGS__}, ARRAY_SIZE(((const uint64_t[]){__VA_ARGS__})))

static void put_numbers(byte_vec *out, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		bytes_uleb(out, numbers[i]);
}

static unsigned flags_of(const struct open_call *call)
{
	unsigned flags = 0;
	if (call->inherited)
		flags |= CALL_INHERITED;
	if (call->tail_call_at)
		flags |= CALL_JUMPED;
	if (call->spans_loss)
		flags |= CALL_SPANS_LOSS;
	if (call->was_found)
		flags |= CALL_FOUND;
	return flags;
}

static void save_stack(byte_vec *out, byte_vec *starts, const struct stack *stack)
{
	PUT(out, stack ? stack->calls.count + 1 : 0);
	if (!stack)
		return;
	PUT(out, stack->id, stack->floor, stack->floor_kind, stack->signal_top, stack->signal_size, stack->sp,
	    stack->left.thread, stack->left_task_id);
	VEC_EACH(call, &stack->calls)
		PUT(out, call->function, call->sp, flags_of(call));
	for (size_t i = 0; starts && i < stack->calls.count; i++)
		bytes_uleb(starts, stack->calls.items[i].start_ns);
}

void checkpoint_save(const struct walk *walk, byte_vec *out, byte_vec *starts)
{
	PUT(out, walk->stacks.created, walk->tasks.live.count);
	VEC_EACH(entry, &walk->tasks.live) {
		const struct runtime_task *task = *entry;
		PUT(out, task->process, task->id, task->function + 1, task->creator + 1, task->is_borrower, task->state,
		    task->reason + 1, task->labels.count);
		bytes_append(out, task->labels.items, task->labels.count);
		save_stack(out, starts, task->stack);
	}
	PUT(out, walk->parked.stacks.count);
	VEC_EACH(stack, &walk->parked.stacks) {
		PUT(out, (*stack)->key);
		save_stack(out, starts, *stack);
	}
	for (const struct thread_state *thread = walk->threads; thread < walk->threads + walk->thread_count; thread++) {
		if (!thread->stack)
			continue;
		PUT(out, thread->index, thread->old_sp, thread->task_id);
		save_stack(out, starts, thread->stack);
		save_stack(out, starts, thread->scheduler_stack);
	}
}

static uint32_t get_below(struct cursor *in, uint64_t limit)
{
	uint64_t number = cursor_uleb(in);
	if (number >= limit)
		cursor_fail(in);
	return in->failed ? 0 : (uint32_t)number;
}

static void restore_call(struct walk *walk, struct stack *stack, struct cursor *in)
{
	uint32_t function = get_below(in, walk->trace->functions.count);
	uint32_t sp = (uint32_t)cursor_uleb(in);
	uint32_t flags = (uint32_t)cursor_uleb(in);
	if (in->failed)
		return;
	uint8_t within = (walk->rules.by_function.items[function] & RULES_OF_PLACE) | stack_within(stack);
	VEC_PUSH(&stack->calls, (struct open_call){
					.function = function,
					.sp = sp,
					.tag = NO_INDEX,
					.id = --walk->last_unseen_id,
					.start_ns = walk->from_ns,
					.start = stack->now,
					.tail_call_at = flags & CALL_JUMPED ? stack->now : 0,
					.within = within,
					.inherited = flags & CALL_INHERITED,
					.recursive = walk->stacks.open_counts[function]++,
					.spans_loss = flags & CALL_SPANS_LOSS,
					.was_found = flags & CALL_FOUND,
				});
}

static struct stack *restore_stack(struct walk *walk, struct cursor *in)
{
	uint32_t count_plus_one = get_below(in, cursor_left(in) + 1);
	if (!count_plus_one)
		return NULL;
	uint32_t count = count_plus_one - 1;
	struct stack *stack = stack_create(&walk->stacks);
	stack->id = (uint32_t)cursor_uleb(in);
	uint32_t floor = (uint32_t)cursor_uleb(in);
	stack->floor_kind = get_below(in, FLOOR_FOREVER + 1);
	stack->signal_top = (uint32_t)cursor_uleb(in);
	stack->signal_size = (uint32_t)cursor_uleb(in);
	stack->sp = cursor_uleb(in);
	stack->left.thread = get_below(in, walk->thread_count);
	stack->left_task_id = cursor_uleb(in);
	stack->left.time_ns = walk->from_ns;
	stack->left.clock = stack->now;
	stack_focus(&walk->stacks, stack);
	if (!walk_reserve_calls(walk, stack, count))
		cursor_fail(in);
	for (uint32_t i = 0; i < count && !in->failed; i++)
		restore_call(walk, stack, in);
	stack->floor = (uint32_t)MIN(floor, stack->calls.count);
	return stack;
}

static void restore_task(struct walk *walk, struct cursor *in, uint64_t time_ns)
{
	const struct trace *trace = walk->trace;
	struct trace_task known = {.process = get_below(in, trace->processes.count), .time_ns = time_ns};
	known.id = cursor_uleb(in);
	known.function = get_below(in, trace->functions.count + 1) - 1;
	known.creator = get_below(in, trace->functions.count + 1) - 1;
	bool is_borrower = cursor_uleb(in);
	known.state = get_below(in, TASK_STOPPED + 1);
	known.reason = get_below(in, trace->texts.count + 1) - 1;
	known.labels = cursor_slice(in, cursor_uleb(in));
	if (in->failed)
		return;
	struct runtime_task *task = tasks_meet(walk, &known);
	task->is_borrower = is_borrower;
	stack_destroy(&walk->stacks, task->stack);
	task->stack = restore_stack(walk, in);
}

static void restore_thread(struct walk *walk, struct cursor *in)
{
	struct thread_state *thread = &walk->threads[get_below(in, walk->thread_count)];
	uint64_t old_sp = cursor_uleb(in);
	uint64_t task_id = cursor_uleb(in);
	bool is_new = !in->failed && !thread->stack;
	if (is_new)
		thread->stack = restore_stack(walk, in);
	if (!is_new || !thread->stack) {
		cursor_fail(in);
		return;
	}
	thread->scheduler_stack = restore_stack(walk, in);
	thread->old_sp = old_sp;
	thread->last_ns = walk->from_ns;
	if (task_id)
		tasks_resume(walk, thread, task_id);
}

// The walk has had no event, and its window begins no earlier. Returns false if the bytes make no sense.
static bool checkpoint_restore(struct walk *walk, struct cursor in, uint64_t time_ns)
{
	uint32_t stack_count = (uint32_t)cursor_uleb(&in);
	walk->checkpoint_ns = time_ns;
	if (!walk->thread_count)
		return true;
	for (uint64_t count = cursor_uleb(&in); count-- && !in.failed && !walk->visitor->done;)
		restore_task(walk, &in, time_ns);
	for (uint64_t count = cursor_uleb(&in); count-- && !in.failed;) {
		uint64_t key = cursor_uleb(&in);
		struct stack *stack = restore_stack(walk, &in);
		if (stack)
			switches_park(walk, stack, key);
	}
	while (cursor_left(&in))
		restore_thread(walk, &in);
	walk->stacks.created = stack_count;
	return !in.failed;
}

bool checkpoint_load(struct walk *walk, const struct checkpoint_place *place)
{
	AUTO(chunk_columns_deinit) struct chunk_columns buffers = {0};
	const byte_vec *state = &buffers.columns[1];
	return trace_read_columns(walk->trace, &place->chunk, 2, &buffers) &&
	       checkpoint_restore(walk, cursor_over(state->items, state->count), place->time_ns);
}

// A part takes each thread up from its latest event, and cannot know that this was a sample.
static void catch_up_with_samples(const struct walk *walk, struct thread_state *thread)
{
	uint64_t time_ns = MIN(thread->sampled_ns, walk->to_ns);
	if (!thread->stack || time_ns <= thread->last_ns)
		return;
	thread->stack->now += (time_ns - thread->last_ns) << CLOCK_SHIFT;
	thread->last_ns = time_ns;
}

void checkpoint_pass(struct walk *walk)
{
	for (uint32_t i = 0; i < walk->thread_count; i++)
		catch_up_with_samples(walk, &walk->threads[i]);
	AUTO_VEC placed_stack_vec stacks = walk_list_stacks(walk);
	VEC_EACH(placed, &stacks) {
		uint64_t now = (placed->stack->now >> CLOCK_SHIFT << CLOCK_SHIFT) + CLOCK_START;
		if (placed->place == PLACE_THREAD) {
			walk->threads[placed->key].clock_base += placed->stack->now - now;
			walk->threads[placed->key].debt = 0;
		}
		placed->stack->now = now;
	}
}
