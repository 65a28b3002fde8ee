// The open calls of one thread, coroutine or task, and the pool of all such stacks in a walk.
#pragma once

#include "model/call.h"

// Where a new stack's clock stands: less than a nanosecond, and not 0.
#define CLOCK_START 1

// Calls below a stack's floor are on other memory than the thread is using, so stack pointers say nothing about them.
enum floor_kind {
	FLOOR_NONE,
	FLOOR_SIGNAL,
	FLOOR_SWITCHING,
	FLOOR_FOREVER,
};

// A thread's totals as it changes stacks.
struct moment {
	uint32_t thread;
	uint64_t clock, events, time_ns;
};

struct stack {
	VEC(struct open_call) calls;
	VEC(struct call_payloads) payloads; // at the same index as each call that has some
	uint64_t now, events;               // its clock, and the events whose cost that leaves out
	uint64_t early_cost; // what its clock would have left out before the window, where it stands still
	uint32_t id;
	uint32_t demotions_seen;
	bool announced; // the visitor has been told of the open calls

	uint32_t *own_counts; // a deep stack's `open_counts`, or NULL
	size_t own_room;

	uint32_t floor;
	enum floor_kind floor_kind;
	uint32_t signal_top, signal_size;

	// While it is suspended:
	struct moment left;
	uint64_t left_task_id;
	uint64_t key, sp;

	struct carry *carry; // NULL unless a part began with it
	uint32_t carried;    // its calls that have been open since then
	uint64_t lost_ns;    // when its thread last lost events, or 0
};

// A zeroed one is empty, and needs stack_pool_grow().
struct stack_pool {
	uint32_t *open_counts;   // how many calls of each function are open on `focus`
	uint32_t *shared_counts; // serves as that for the stacks without their own
	size_t function_room;
	struct stack *focus;
	size_t reserved_calls; // on all stacks
	uint32_t created;
};

void stack_pool_grow(struct stack_pool *pool, size_t function_count);
// Its stacks must have been destroyed.
void stack_pool_deinit(struct stack_pool *pool);

struct stack *stack_create(struct stack_pool *pool);
// Takes NULL too.
void stack_destroy(struct stack_pool *pool, struct stack *stack);
// Makes room for this many open calls. Returns false if the pool would then hold too many.
bool stack_reserve(struct stack_pool *pool, struct stack *stack, size_t count);
void stack_move_focus(struct stack_pool *pool, struct stack *stack);

// Must come before calls are opened or closed on the stack.
static inline void stack_focus(struct stack_pool *pool, struct stack *stack)
{
	if (pool->focus != stack)
		stack_move_focus(pool, stack);
}

// The innermost call, unless there is none above the floor.
static inline struct open_call *stack_top(const struct stack *stack)
{
	return stack->calls.count > stack->floor ? &VEC_LAST(&stack->calls) : NULL;
}

// The RULES_OF_PLACE that its calls are within.
static inline uint8_t stack_within(const struct stack *stack)
{
	return stack->calls.count ? VEC_LAST(&stack->calls).within : 0;
}

static inline bool stack_has_left_signal_stack(const struct stack *stack, uint32_t sp)
{
	return stack->floor_kind == FLOOR_SIGNAL && stack->signal_top - sp > stack->signal_size;
}

// Above the calls that are open now, unless it has a floor already.
void stack_set_floor(struct stack *stack, enum floor_kind kind);
void stack_clear_floor(struct stack *stack);
// Time away belongs to the open calls' durations, but is not their own work.
void stack_add_absence(struct stack *stack, uint64_t clock, uint64_t events);
// Adds the time since it was left.
void stack_resume(struct stack *stack, struct moment moment);
