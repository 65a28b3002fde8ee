#include "features/locks/capture.h"

#include "capture/stacks.h"
#include "features/locks/calls.h"
#include "features/locks/point_ids.h"
#include <errno.h>

enum {
	SMALLEST_LOCK = 32
};

// Calls that a jump has left, or that this one replaces by a tail call, are dropped.
static void push_call(struct lock_thread *thread, struct lock_call call)
{
	while (thread->call_count && (int32_t)(call.sp - thread->calls[thread->call_count - 1].sp) >= 0)
		thread->call_count--;
	// One function of a library may call another for the same lock.
	for (uint32_t i = 0; i < thread->call_count; i++)
		if (thread->calls[i].address == call.address ||
		    (call.address && thread->calls[i].mutex == call.address))
			return;
	if (thread->call_count < MAX_NESTED_CALLS)
		thread->calls[thread->call_count++] = call;
}

// `slot` is a POINT_LOCK's, and `state` the lock's first word.
static struct lock_call call_of(struct slot slot, uint64_t address, uint32_t state, uint32_t stack)
{
	static const uint8_t kinds[] = {
		[LOCK_OF_MUTEX] = LOCK_MUTEX,
		[LOCK_OF_WRITER] = LOCK_RWLOCK,
		[LOCK_OF_READER] = LOCK_RWLOCK,
		[LOCK_OF_SEMAPHORE] = LOCK_SEMAPHORE,
	};
	uint32_t operation = point_argument(slot.word);
	bool tries = operation & LOCK_TRIES;
	bool shares = (operation & LOCK_OF_MASK) == LOCK_OF_READER;
	bool was_held = (operation & LOCK_SHOWS_STATE) && state;
	return (struct lock_call){
		.address = address,
		.sp = slot.sp,
		.stack = stack,
		.kind = kinds[operation & LOCK_OF_MASK],
		.flags = (tries ? LOCK_STEP_TRIED : 0) | (shares ? LOCK_STEP_SHARED : 0) |
			 (was_held ? LOCK_STEP_WAS_HELD : 0),
	};
}

static uint64_t context_of(struct slot slot)
{
	return slot.ticks ^ (uint64_t)slot.sp << 32;
}

struct usual_step {
	size_t slots; // 0 if it is not one
	uint32_t step;
	uint64_t value;
};

// Recognises a known lock that is released, or taken without a wait, in slots that start with a value.
static struct usual_step match_usual(const struct transcriber *at, struct lock_thread *thread,
				     const volatile struct slot *slots, size_t count)
{
	const struct usual_step none = {0};
	uint64_t address = slots[0].ticks;
	uint32_t lock = count < 2 ? NO_INDEX : locks_find(at, address);
	if (lock == NO_INDEX)
		return none;
	struct slot second = {.ticks = slots[1].ticks, .word = slots[1].word, .sp = slots[1].sp};
	if (second.word == POINT_WORD(POINT_UNLOCK, 0)) {
		thread->last_unlocked = address;
		return (struct usual_step){.slots = 2, .step = LOCK_RELEASED, .value = OBJECT_AND_STACK(lock, 0)};
	}
	if (count < 4 || WORD_KIND(second.word) != WORD_UNTIMED || point_id(second.word) != POINT_LOCK)
		return none;
	bool returns_zero = slots[2].word == WORD_VALUE && !(uint32_t)slots[2].ticks;
	bool is_its_result = slots[3].word == POINT_WORD(POINT_LOCK_RESULT, 0) && slots[3].sp == second.sp;
	if (!returns_zero || !is_its_result)
		return none;
	uint32_t stack = map_get(&thread->stack_by_context, context_of(second));
	struct lock_call call = call_of(second, address, slots[0].sp, stack);
	if (stack == NO_INDEX || locks_kind(at, lock) != call.kind)
		return none;
	return (struct usual_step){
		.slots = 4, .step = LOCK_ACQUIRED | call.flags, .value = OBJECT_AND_STACK(lock, stack)};
}

// A quick_path for locks that nobody waits for.
static size_t transcribe_usual(const struct transcriber *at, const volatile struct slot *slots, size_t count)
{
	struct encoder *encoder = &at->sink->encoder;
	struct lock_thread *thread = lock_thread_of(at);
	if (thread->call_count || thread->new_context)
		return 0;
	size_t done = 0;
	while (done < count && slots[done].word == WORD_VALUE) {
		struct usual_step usual = match_usual(at, thread, slots + done, count - done);
		if (!usual.slots)
			break;
		uint32_t symbol =
			encoder_find(encoder, encoder_key((struct shape){.kind = EVENT_LOCK, .detail = usual.step}));
		if (symbol == NO_INDEX)
			break;
		done += usual.slots;
		uint64_t time_ns = clock_time_ns(&at->sink->clock, slots[done - 1].ticks);
		encoder_add(encoder, symbol, transcript_advance(at->thread, at->thread->sp, time_ns));
		encoder_add_value(encoder, usual.value);
	}
	return done;
}

static void begin_lock(const struct transcriber *at, struct slot slot)
{
	struct lock_thread *thread = lock_thread_of(at);
	uint64_t context = context_of(slot);
	uint32_t known = map_get(&thread->stack_by_context, context);
	uint32_t stack = thread->new_context ? thread->new_context : known;
	// Its stack was lost, or another context has the same hash in the agent.
	if (stack == NO_INDEX)
		stack = stacks_number(at->sink, at->code, &slot.ticks, 1);
	if (stack != known)
		map_put(&thread->stack_by_context, context, stack);
	thread->new_context = 0;
	push_call(thread, call_of(slot, at->thread->values[0], at->thread->value_sp, stack));
	sink_use_quick_path(at->sink, transcribe_usual);
}

// Whatever lock was in that memory before is gone.
static void end_allocation(uint64_t address, uint64_t size, struct point_event *event)
{
	if (!address || size < SMALLEST_LOCK)
		return;
	event->kind = EVENT_ALLOCATED;
	event->detail = (uint32_t)MIN(size / ALLOCATION_UNIT, MAX_ALLOCATION_UNITS);
	event->value = address;
}

static void end_call(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	struct lock_thread *thread = lock_thread_of(at);
	while (thread->call_count && (int32_t)(point.sp - innermost_call(thread)->sp) > 0)
		thread->call_count--;
	if (!thread->call_count || innermost_call(thread)->sp != point.sp)
		return;
	struct lock_call call = thread->calls[--thread->call_count];
	uint32_t result = (uint32_t)point.values[0];
	if (call.kind == ALLOCATION) {
		end_allocation(point.values[0], call.address, event);
	} else if (call.mutex) {
		if (!sees_only_waits(at))
			lock_step(event, LOCK_ACQUIRED, locks_obtain(at, call.mutex, LOCK_MUTEX, 0), 0);
	} else if (call.kind <= LOCK_SEMAPHORE) {
		uint32_t step = !result || result == EOWNERDEAD ? LOCK_ACQUIRED : LOCK_FAILED;
		lock_step(event, step | call.flags, locks_obtain(at, call.address, call.kind, call.stack), call.stack);
	}
}

// musl's condition variables release their mutex by the public function, which the trace has been told of already.
static void unlock(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	struct lock_thread *thread = lock_thread_of(at);
	const struct lock_call *call = innermost_call(thread);
	uint64_t address = point.values[0];
	thread->last_unlocked = address;
	bool in_condition = call && call->mutex == address && call->sp - point.sp - 1 < LARGEST_WAITER_FRAME;
	if (!in_condition)
		lock_step(event, LOCK_RELEASED, locks_find(at, address), 0);
}

static bool translate(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	struct lock_thread *thread = lock_thread_of(at);
	const uint64_t *values = point.values;
	size_t fewest_values = point.id == POINT_CONDITION || point.id == POINT_ALLOCATE_MANY ? 2 : 1;
	if (point.count < fewest_values)
		return false;
	switch (point.id) {
	case POINT_LOCK_STACK:
		thread->new_context = stacks_number(at->sink, at->code, values, point.count);
		return true;
	case POINT_LOCK_RESULT:
		end_call(at, point, event);
		return true;
	case POINT_UNLOCK:
		unlock(at, point, event);
		return true;
	case POINT_ALLOCATE:
		push_call(thread, (struct lock_call){.address = values[0], .sp = point.sp, .kind = ALLOCATION});
		return true;
	case POINT_ALLOCATE_MANY:
		push_call(thread,
			  (struct lock_call){.address = values[0] * values[1], .sp = point.sp, .kind = ALLOCATION});
		return true;
	case POINT_CONDITION:
		push_call(thread,
			  (struct lock_call){
				  .address = values[0], .mutex = values[1], .sp = point.sp, .kind = LOCK_CONDITION});
		if (!sees_only_waits(at))
			lock_step(event, LOCK_RELEASED, locks_find(at, values[1]), 0);
		return true;
	case POINT_JOIN:
		push_call(thread, (struct lock_call){.address = values[0], .sp = point.sp, .kind = LOCK_JOIN});
		return true;
	case POINT_BARRIER:
		push_call(thread, (struct lock_call){.address = values[0], .sp = point.sp, .kind = LOCK_BARRIER});
		return true;
	case POINT_RENEW:
		locks_forget(at, values[0]);
		return true;
	default:
		return false;
	}
}

static void deinit_thread(void *state)
{
	map_deinit(&((struct lock_thread *)state)->stack_by_context);
}

const struct capture_hooks locks_capture_hooks = {
	.translate = translate,
	.note_untimed = begin_lock,
	.write_names = locks_write_names,
	.write_snapshot = locks_write_snapshot,
	.deinit_sink = locks_deinit_sink,
	.deinit_process = locks_deinit_process,
	.deinit_thread = deinit_thread,
};
