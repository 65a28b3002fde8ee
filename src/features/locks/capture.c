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

// A step of a known lock, and the slots that it was made of, apart from their time. A loop repeats those.
struct usual_step {
	uint64_t address, context;
	uint32_t word, state;
	uint32_t symbol;
	uint64_t value;
};

static bool learn_step(const struct transcriber *at, struct usual_step *usual, uint32_t step, uint32_t lock,
		       uint32_t stack)
{
	struct shape shape = {.kind = EVENT_LOCK, .detail = step};
	usual->symbol = encoder_find(&at->sink->encoder, encoder_key(shape));
	usual->value = OBJECT_AND_STACK(lock, stack);
	return lock != NO_INDEX && stack != NO_INDEX && usual->symbol != NO_INDEX;
}

static bool learn_release(const struct transcriber *at, struct usual_step *usual, uint64_t address)
{
	*usual = (struct usual_step){.address = address, .word = POINT_WORD(POINT_UNLOCK, 0)};
	return learn_step(at, usual, LOCK_RELEASED, locks_find(at, address), 0);
}

// `slot` is a POINT_LOCK's, and `state` the lock's first word.
static bool learn_acquisition(const struct transcriber *at, struct usual_step *usual, uint64_t address, uint32_t state,
			      struct slot slot)
{
	*usual =
		(struct usual_step){.address = address, .context = context_of(slot), .word = slot.word, .state = state};
	if (WORD_KIND(slot.word) != WORD_UNTIMED || point_id(slot.word) != POINT_LOCK)
		return false;
	uint32_t lock = locks_find(at, address), stack = map_get(&lock_thread_of(at)->stack_by_context, usual->context);
	struct lock_call call = call_of(slot, address, state, stack);
	return learn_step(at, usual, LOCK_ACQUIRED | call.flags, lock, stack) && locks_kind(at, lock) == call.kind;
}

static bool is_immediate_success(const volatile struct slot slots[2], uint32_t sp)
{
	return slots[0].word == WORD_VALUE && !(uint32_t)slots[0].ticks &&
	       slots[1].word == POINT_WORD(POINT_LOCK_RESULT, 0) && slots[1].sp == sp;
}

// A quick_path for known locks that are released, or taken without a wait.
static size_t transcribe_usual(const struct transcriber *at, const volatile struct slot *slots, size_t count)
{
	struct encoder *encoder = &at->sink->encoder;
	struct lock_thread *thread = lock_thread_of(at);
	if (thread->call_count || thread->new_context)
		return 0;
	struct usual_step release = {0}, acquisition = {0};
	size_t done = 0;
	while (done + 2 <= count && slots[done].word == WORD_VALUE) {
		__builtin_prefetch((const void *)(slots + done + SLOTS_AHEAD));
		uint64_t address = slots[done].ticks;
		uint32_t state = slots[done].sp;
		struct slot second = {
			.ticks = slots[done + 1].ticks, .word = slots[done + 1].word, .sp = slots[done + 1].sp};
		const struct usual_step *usual = &release;
		if (second.word == POINT_WORD(POINT_UNLOCK, 0)) {
			if ((!release.word || release.address != address) && !learn_release(at, &release, address))
				break;
			thread->last_unlocked = address;
			done += 2;
		} else {
			if (done + 4 > count || !is_immediate_success(slots + done + 2, second.sp))
				break;
			bool is_same = acquisition.word && acquisition.word == second.word &&
				       acquisition.address == address && acquisition.context == context_of(second) &&
				       acquisition.state == state;
			if (!is_same && !learn_acquisition(at, &acquisition, address, state, second))
				break;
			usual = &acquisition;
			done += 4;
		}
		uint64_t time_ns = clock_time_ns(&at->sink->clock, slots[done - 1].ticks);
		encoder_add(encoder, usual->symbol, transcript_advance(at->thread, at->thread->sp, time_ns));
		encoder_add_value(encoder, usual->value);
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
