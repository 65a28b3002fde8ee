#include "model/stack.h"

#include <assert.h>

enum {
	// A few bytes of a trace can stand for millions of events, so what they can make a reader hold is limited.
	MAX_OPEN_CALLS = 1 << 24,
	SHALLOW_CALLS = 64,
};

void stack_pool_grow(struct stack_pool *pool, size_t function_count)
{
	if (pool->shared_counts && function_count <= pool->function_room)
		return;
	stack_focus(pool, NULL);
	pool->function_room = MAX(function_count, 2 * pool->function_room);
	free(pool->shared_counts);
	pool->shared_counts = NEW_ARRAY(uint32_t, pool->function_room);
	pool->open_counts = pool->shared_counts;
}

void stack_pool_deinit(struct stack_pool *pool)
{
	free(pool->shared_counts);
}

struct stack *stack_create(struct stack_pool *pool)
{
	struct stack *stack = NEW(struct stack);
	stack->id = pool->created++;
	stack->now = CLOCK_START;
	return stack;
}

void stack_destroy(struct stack_pool *pool, struct stack *stack)
{
	if (!stack)
		return;
	if (pool->focus == stack)
		stack_focus(pool, NULL);
	assert(pool->reserved_calls >= stack->calls.capacity);
	pool->reserved_calls -= stack->calls.capacity;
	VEC_FREE(&stack->calls);
	VEC_EACH(payloads, &stack->payloads)
		VEC_FREE(&payloads->bytes);
	VEC_FREE(&stack->payloads);
	free(stack->own_counts);
	free(stack);
}

bool stack_reserve(struct stack_pool *pool, struct stack *stack, size_t count)
{
	size_t before = stack->calls.capacity;
	if (count <= before)
		return true;
	if (pool->reserved_calls - before + MAX(count, 2 * before) > MAX_OPEN_CALLS)
		return false;
	VEC_RESERVE(&stack->calls, count);
	pool->reserved_calls += stack->calls.capacity - before;
	return true;
}

static void count_calls(uint32_t *counts, const struct stack *stack, int change)
{
	VEC_EACH(call, &stack->calls)
		counts[call->function] += (uint32_t)change;
}

// Counting a deep stack again at every switch would take quadratic time, so it keeps counts of its own, once those
// take no more memory than its calls do.
static void leave_shared_counts(struct stack_pool *pool, struct stack *stack)
{
	count_calls(pool->shared_counts, stack, -1);
	size_t counts_size = pool->function_room * sizeof(uint32_t);
	if (stack->calls.count <= SHALLOW_CALLS + counts_size / sizeof(struct open_call))
		return;
	stack->own_room = pool->function_room;
	stack->own_counts = NEW_ARRAY(uint32_t, stack->own_room);
	count_calls(stack->own_counts, stack, 1);
}

void stack_move_focus(struct stack_pool *pool, struct stack *stack)
{
	if (pool->focus && !pool->focus->own_counts)
		leave_shared_counts(pool, pool->focus);
	pool->focus = stack;
	pool->open_counts = pool->shared_counts;
	if (!stack)
		return;
	if (stack->own_counts && stack->own_room < pool->function_room) {
		free(stack->own_counts);
		stack->own_counts = NULL;
	}
	if (stack->own_counts)
		pool->open_counts = stack->own_counts;
	else
		count_calls(pool->shared_counts, stack, 1);
}

void stack_set_floor(struct stack *stack, enum floor_kind kind)
{
	if (stack->floor_kind != FLOOR_NONE)
		return;
	stack->floor_kind = kind;
	stack->floor = (uint32_t)stack->calls.count;
}

void stack_clear_floor(struct stack *stack)
{
	stack->floor_kind = FLOOR_NONE;
	stack->floor = 0;
}

void stack_add_absence(struct stack *stack, uint64_t clock, uint64_t events)
{
	uint64_t ns = clock_to_ns(clock);
	if (stack->calls.count) {
		struct open_call *innermost = &VEC_LAST(&stack->calls);
		innermost->children += ns;
		innermost->parked_ns += ns;
		innermost->children_events += events;
	}
	stack->now += ns << CLOCK_SHIFT;
	stack->events += events;
}

void stack_resume(struct stack *stack, struct moment moment)
{
	const struct moment *left = &stack->left;
	if (left->thread == moment.thread) {
		stack_add_absence(stack, moment.clock - left->clock, moment.events - left->events);
		return;
	}
	// Two threads' clocks cannot be compared, so the probes' cost stays in.
	uint64_t away_ns = moment.time_ns - MIN(moment.time_ns, left->time_ns);
	stack_add_absence(stack, away_ns << CLOCK_SHIFT, 0);
}
