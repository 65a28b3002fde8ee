// Writes every stack of a walk as bytes, and makes a new walk go on from them.
#include "model/stacks.h"

enum call_flag {
	CALL_INHERITED = 1,
	CALL_JUMPED = 2,
	CALL_SPANS_LOSS = 4,
};

#define PUT(out, ...) put_numbers(out, (const uint64_t[]){__VA_ARGS__}, ARRAY_SIZE(((const uint64_t[]){__VA_ARGS__})))

static void put_numbers(byte_vec *out, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		bytes_uleb(out, numbers[i]);
}

static void save_stack(byte_vec *out, byte_vec *starts, const struct stack *stack)
{
	PUT(out, stack ? stack->calls.count + 1 : 0);
	if (!stack)
		return;
	PUT(out, stack->id, stack->floor, stack->floor_kind, stack->signal_top, stack->signal_size, stack->sp,
	    stack->left_thread, stack->left_goroutine_id);
	VEC_EACH(call, &stack->calls)
		PUT(out, call->function, call->sp,
		    (call->inherited ? CALL_INHERITED : 0) | (call->tail_call_at ? CALL_JUMPED : 0) |
			    (call->spans_loss ? CALL_SPANS_LOSS : 0));
	for (size_t i = 0; starts && i < stack->calls.count; i++)
		bytes_uleb(starts, stack->calls.items[i].start_ns);
}

void checkpoint_save(const struct walk *walk, byte_vec *out, byte_vec *starts)
{
	PUT(out, walk->stack_count, walk->goroutines.count);
	VEC_EACH(entry, &walk->goroutines) {
		const struct goroutine *goroutine = *entry;
		PUT(out, goroutine->process, goroutine->id, goroutine->function + 1, goroutine->creator + 1,
		    goroutine->from_c, goroutine->state, goroutine->reason + 1, goroutine->labels.count);
		bytes_append(out, goroutine->labels.items, goroutine->labels.count);
		save_stack(out, starts, goroutine->stack);
	}
	PUT(out, walk->parked.count);
	VEC_EACH(stack, &walk->parked) {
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
	uint8_t within =
		(walk->rules[function] & RULES_OF_PLACE) | (stack->calls.count ? VEC_LAST(&stack->calls).within : 0);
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
					.recursive = walk->open_counts[function]++,
					.spans_loss = flags & CALL_SPANS_LOSS,
				});
}

static struct stack *restore_stack(struct walk *walk, struct cursor *in)
{
	uint32_t count = get_below(in, cursor_left(in) + 1);
	if (!count--)
		return NULL;
	struct stack *stack = stack_create(walk);
	stack->id = (uint32_t)cursor_uleb(in);
	uint32_t floor = (uint32_t)cursor_uleb(in);
	stack->floor_kind = get_below(in, FLOOR_FOREVER + 1);
	stack->signal_top = (uint32_t)cursor_uleb(in);
	stack->signal_size = (uint32_t)cursor_uleb(in);
	stack->sp = cursor_uleb(in);
	stack->left_thread = get_below(in, walk->thread_count);
	stack->left_goroutine_id = cursor_uleb(in);
	stack->left_ns = walk->from_ns;
	stack->left_clock = stack->now;
	stack_focus(walk, stack);
	if (!stack_reserve(walk, stack, count))
		cursor_fail(in);
	while (count-- && !in->failed)
		restore_call(walk, stack, in);
	stack->floor = (uint32_t)MIN(floor, stack->calls.count);
	return stack;
}

static void restore_goroutine(struct walk *walk, struct cursor *in, uint64_t time_ns)
{
	const struct trace *trace = walk->trace;
	struct trace_task known = {.process = get_below(in, trace->processes.count), .time_ns = time_ns};
	known.id = cursor_uleb(in);
	known.function = get_below(in, trace->functions.count + 1) - 1;
	known.creator = get_below(in, trace->functions.count + 1) - 1;
	bool from_c = cursor_uleb(in);
	known.state = get_below(in, TASK_STOPPED + 1);
	known.reason = get_below(in, trace->texts.count + 1) - 1;
	known.labels = cursor_slice(in, cursor_uleb(in));
	if (in->failed)
		return;
	struct goroutine *goroutine = scheduler_meet(walk, &known);
	goroutine->from_c = from_c;
	stack_destroy(walk, goroutine->stack);
	goroutine->stack = restore_stack(walk, in);
}

static void restore_thread(struct walk *walk, struct cursor *in)
{
	struct thread_state *thread = &walk->threads[get_below(in, walk->thread_count)];
	uint64_t old_sp = cursor_uleb(in);
	uint64_t task_id = cursor_uleb(in);
	if (in->failed || thread->stack || !(thread->stack = restore_stack(walk, in))) {
		cursor_fail(in);
		return;
	}
	thread->scheduler_stack = restore_stack(walk, in);
	thread->old_sp = old_sp;
	thread->last_ns = walk->from_ns;
	if (task_id)
		scheduler_resume(walk, thread, task_id);
}

// The walk has had no event, and its window begins no earlier. Returns false if the bytes make no sense.
static bool checkpoint_restore(struct walk *walk, struct cursor in, uint64_t time_ns)
{
	uint32_t stack_count = (uint32_t)cursor_uleb(&in);
	if (!walk->thread_count)
		return true;
	for (uint64_t count = cursor_uleb(&in); count-- && !in.failed && !walk->visitor->done;)
		restore_goroutine(walk, &in, time_ns);
	for (uint64_t count = cursor_uleb(&in); count-- && !in.failed;) {
		uint64_t key = cursor_uleb(&in);
		struct stack *stack = restore_stack(walk, &in);
		if (stack)
			switches_park(walk, stack, key);
	}
	while (cursor_left(&in))
		restore_thread(walk, &in);
	walk->stack_count = stack_count;
	return !in.failed;
}

bool checkpoint_load(struct walk *walk, const struct checkpoint_place *place)
{
	AUTO(chunk_columns_deinit) struct chunk_columns buffers = {0};
	const byte_vec *state = &buffers.columns[1];
	return trace_read_columns(walk->trace, &place->chunk, 2, &buffers) &&
	       checkpoint_restore(walk, cursor_over(state->items, state->count), place->time_ns);
}

void checkpoint_pass(struct walk *walk)
{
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
