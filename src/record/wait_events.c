#include "record/wait_events.h"

#include <errno.h>
#include <linux/futex.h>

#include "agent/blocking_calls.h"
#include "agent/points.h"
#include "binary/go.h"
#include "record/locks.h"

enum {
	// No lock of a C library is larger, so its futexes lie within this many bytes of its address.
	LARGEST_LOCK = 56,
	TELLING_FRAMES = 8,
};

// Calls that a jump has left, or that this one replaces by a tail call, are dropped.
static void push_call(struct wait_thread *thread, struct lock_call call)
{
	while (thread->call_count && (int32_t)(call.sp - thread->calls[thread->call_count - 1].sp) >= 0)
		thread->call_count--;
	// One function of a library may call another for the same lock.
	for (uint32_t i = 0; i < thread->call_count; i++)
		if (thread->calls[i].address == call.address)
			return;
	if (thread->call_count < MAX_NESTED_WAITS)
		thread->calls[thread->call_count++] = call;
}

static struct lock_call call_of(struct slot slot, uint64_t address, uint32_t state, uint32_t stack)
{
	static const uint8_t kinds[] = {[LOCK_OF_MUTEX] = LOCK_MUTEX,
					[LOCK_OF_WRITER] = LOCK_RWLOCK,
					[LOCK_OF_READER] = LOCK_RWLOCK,
					[LOCK_OF_SEMAPHORE] = LOCK_SEMAPHORE};
	uint32_t operation = WORD_DETAIL(slot.word);
	unsigned flags = (operation & LOCK_TRIES ? LOCK_STEP_TRIED : 0) |
			 ((operation & LOCK_OF_MASK) == LOCK_OF_READER ? LOCK_STEP_SHARED : 0) |
			 ((operation & LOCK_SHOWS_STATE) && state ? LOCK_STEP_WAS_HELD : 0);
	return (struct lock_call){address, 0, slot.sp, stack, kinds[operation & LOCK_OF_MASK], (uint8_t)flags};
}

static uint64_t context_of(struct slot slot)
{
	return slot.ticks ^ (uint64_t)slot.sp << 32;
}

void waits_begin_lock(struct sink *sink, struct code_views *code, struct wait_thread *thread, struct slot slot,
		      uint64_t address, uint32_t state)
{
	uint64_t caller = slot.ticks, context = context_of(slot);
	uint32_t stack = thread->new_context ? thread->new_context : map_get(&thread->stack_by_context, context);
	if (thread->new_context || stack == NO_INDEX)
		map_put(&thread->stack_by_context, context,
			stack = stack == NO_INDEX ? stacks_number(sink, code, &caller, 1) : stack);
	thread->new_context = 0;
	push_call(thread, call_of(slot, address, state, stack));
}

size_t waits_match_usual(const struct sink *sink, const struct code_views *code, struct wait_thread *thread,
			 const volatile struct slot *slots, size_t count, uint32_t *step, uint64_t *value)
{
	if (count < 2 || thread->call_count || thread->new_context)
		return 0;
	uint64_t address = slots[0].ticks;
	uint32_t lock = locks_find(code, address);
	struct slot second = {slots[1].ticks, slots[1].word, slots[1].sp};
	if (lock != NO_INDEX && second.word == WORD(WORD_POINT, POINT_UNLOCK)) {
		thread->last_unlocked = address;
		*step = LOCK_RELEASED;
		*value = LOCK_AND_STACK(lock, 0);
		return 2;
	}
	if (lock == NO_INDEX || count < 4 || WORD_KIND(second.word) != WORD_LOCK || slots[2].word != WORD_VALUE ||
	    (uint32_t)slots[2].ticks || slots[3].word != WORD(WORD_POINT, POINT_LOCK_RESULT) ||
	    slots[3].sp != second.sp)
		return 0;
	struct lock_call call =
		call_of(second, address, slots[0].sp, map_get(&thread->stack_by_context, context_of(second)));
	*step = LOCK_ACQUIRED | call.flags;
	*value = LOCK_AND_STACK(lock, call.stack);
	return call.stack != NO_INDEX && sink->lock_kinds.items[lock] == call.kind ? 4 : 0;
}

static void lock_step(struct point_event *event, uint32_t step, uint32_t lock, uint32_t stack)
{
	if (lock == NO_INDEX)
		return;
	event->kind = EVENT_LOCK;
	event->detail = step;
	event->value = LOCK_AND_STACK(lock, stack);
}

static void end_call(struct sink *sink, struct code_views *code, struct wait_thread *thread, struct raw_point point,
		     struct point_event *event)
{
	while (thread->call_count && (int32_t)(point.sp - thread->calls[thread->call_count - 1].sp) > 0)
		thread->call_count--;
	if (!thread->call_count || thread->calls[thread->call_count - 1].sp != point.sp)
		return;
	struct lock_call call = thread->calls[--thread->call_count];
	uint32_t result = (uint32_t)point.values[0];
	if (call.mutex)
		lock_step(event, LOCK_ACQUIRED, locks_obtain(sink, code, call.mutex, LOCK_MUTEX, 0), 0);
	else if (call.kind <= LOCK_SEMAPHORE)
		lock_step(event, (!result || result == EOWNERDEAD ? LOCK_ACQUIRED : LOCK_FAILED) | call.flags,
			  locks_obtain(sink, code, call.address, call.kind, call.stack), call.stack);
}

static bool stack_has(const struct code_views *code, const uint64_t *pcs, size_t count, const char *const *words)
{
	for (size_t i = 0; i < MIN(count, TELLING_FRAMES); i++)
		for (const char *name = stacks_name_at(code, pcs[i]), *const *word = words; *word; word++)
			if (strstr(name, *word))
				return true;
	return false;
}

#define STACK_HAS(...) stack_has(code, pcs, count, (const char *const[]){__VA_ARGS__, NULL})

// Only the functions that wait on it can tell what a bare futex is.
static enum lock_kind kind_of_futex(const struct code_views *code, const uint64_t *pcs, size_t count)
{
	if (STACK_HAS("__lll_lock_wait_private", "__lll_lock_wake_private"))
		return LOCK_LIBC;
	if (STACK_HAS("runtime.lock2", "runtime.unlock2"))
		return LOCK_FUTEX;
	if (STACK_HAS("Condvar", "condvar", "pthread_cond_"))
		return LOCK_CONDITION;
	return STACK_HAS("runtime.futex", "Parker", "thread4park", "thread_parking", "__atomic_futex_unsigned", "gomp_")
		       ? LOCK_IDLE
		       : LOCK_FUTEX;
}

static uint32_t lock_of_futex(struct sink *sink, struct code_views *code, const struct wait_thread *thread,
			      uint64_t address, const uint64_t *pcs, size_t count, uint32_t stack)
{
	const struct lock_call *call = thread->call_count ? &thread->calls[thread->call_count - 1] : NULL;
	if (call && call->mutex == address)
		return locks_obtain(sink, code, address, LOCK_MUTEX, stack);
	if (call && (call->kind == LOCK_JOIN ? !STACK_HAS("__lll_lock_w") : address - call->address < LARGEST_LOCK)) {
		uint64_t own = call->kind == LOCK_JOIN ? address : call->address;
		uint32_t lock = locks_obtain(sink, code, own, call->kind, stack);
		// Whoever wakes it names only the futex.
		map_put(&code->lock_by_futex, address, lock);
		return lock;
	}
	uint32_t lock = locks_find(code, address);
	return lock != NO_INDEX ? lock : locks_obtain(sink, code, address, kind_of_futex(code, pcs, count), stack);
}

// The waker's events may be read before those of the thread that it wakes.
static uint32_t lock_of_wake(struct sink *sink, struct code_views *code, const struct wait_thread *thread,
			     uint64_t address, const uint64_t *pcs, size_t count, uint32_t stack)
{
	uint32_t lock = locks_find(code, address);
	if (lock == NO_INDEX)
		lock = map_get(&code->lock_by_futex, address);
	if (lock == NO_INDEX && address - thread->last_unlocked < LARGEST_LOCK &&
	    STACK_HAS("pthread_rwlock_", "sem_post"))
		return locks_obtain(sink, code, thread->last_unlocked,
				    STACK_HAS("sem_post") ? LOCK_SEMAPHORE : LOCK_RWLOCK, stack);
	if (lock != NO_INDEX || STACK_HAS("pthread_", "sem_post"))
		return lock;
	return locks_obtain(sink, code, address, kind_of_futex(code, pcs, count), stack);
}

static const char *name_of_syscall(uint32_t number)
{
#define NAME_CASE(name)                                                                                                \
	case __NR_##name:                                                                                              \
		return #name;
	switch (number) {
		BLOCKING_CALLS(NAME_CASE)
	default:
		return "unknown";
	}
}

static void begin_syscall(struct sink *sink, struct code_views *code, struct wait_thread *thread,
			  struct raw_point point, struct point_event *event)
{
	const uint64_t *pcs = point.values + 4;
	size_t count = point.count - 4;
	uint32_t number = (uint32_t)point.values[0], command = (uint32_t)point.values[2] & FUTEX_CMD_MASK,
		 stack = stacks_number(sink, code, pcs, count);
	bool waits = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
		     command == FUTEX_WAIT_REQUEUE_PI || command == FUTEX_LOCK_PI2;
	bool recorded = number != __NR_futex || waits;
	while (thread->syscall_count && (thread->syscalls[thread->syscall_count - 1].sp == point.sp ||
					 thread->syscall_count == MAX_NESTED_WAITS))
		thread->syscall_count--;
	thread->syscalls[thread->syscall_count++] = (struct open_syscall){point.sp, point.values[3], recorded};
	if (!recorded) {
		lock_step(event, LOCK_WAKES, lock_of_wake(sink, code, thread, point.values[1], pcs, count, stack),
			  stack);
		return;
	}
	event->kind = EVENT_SYSCALL;
	event->detail = sink_text(sink, name_of_syscall(number));
	event->value = LOCK_AND_STACK(
		number == __NR_futex ? lock_of_futex(sink, code, thread, point.values[1], pcs, count, stack) : NO_INDEX,
		stack);
}

static void end_syscall(struct wait_thread *thread, struct raw_point point, struct point_event *event)
{
	for (uint32_t i = thread->syscall_count; i-- > 0;) {
		if (thread->syscalls[i].sp != point.sp)
			continue;
		event->kind = thread->syscalls[i].recorded ? EVENT_SYSCALL_END : EVENT_PROBE;
		event->value = point.values[1] != thread->syscalls[i].sleeps;
		thread->syscall_count = i;
		return;
	}
}

static enum lock_kind kind_of_go_semaphore(const struct code_views *code, const uint64_t *pcs, size_t count)
{
	count = MIN(count, 3);
	if (STACK_HAS("(*Mutex).lockSlow", "(*Mutex).unlockSlow"))
		return LOCK_GO_MUTEX;
	if (STACK_HAS("RWMutex", "SemacquireMutex"))
		return LOCK_GO_RWMUTEX;
	return STACK_HAS("WaitGroup", "sync.runtime_Semacquire") ? LOCK_JOIN : LOCK_GO_SEMAPHORE;
}

static void translate_go(struct sink *sink, struct code_views *code, struct raw_point point, struct point_event *event)
{
	size_t numbers = point.id == POINT_GO_ACQUIRE ? 2 : 1;
	if (point.count < numbers + 2)
		return;
	const uint64_t *pcs = point.values + numbers;
	size_t count = point.count - numbers;
	const struct code_view *view = code_views_find(code, pcs[0]);
	const struct go_module *go = view ? view->module->binary->go : NULL;
	const char *caller = stacks_name_at(code, pcs[1]);
	bool on_channel = !strcmp(caller, "runtime.chansend") || !strcmp(caller, "runtime.chanrecv"),
	     selects = !strcmp(caller, "runtime.selectgo");
	if (point.id == POINT_GO_PARK && !on_channel && !selects)
		return;
	uint64_t address = point.values[0];
	uint32_t stack = stacks_number(sink, code, pcs, count);
	enum lock_kind kind = point.id <= POINT_GO_RELEASE ? kind_of_go_semaphore(code, pcs, count) : LOCK_CHANNEL;
	// A select waits on many channels, so it is known by its place.
	if (point.id == POINT_GO_PARK && selects) {
		kind = LOCK_SELECT;
		address = pcs[MIN(2, count - 1)];
	} else if (point.id == POINT_GO_PARK && address && go) {
		address -= go->channel_lock;
	}
	// An unlock that was inlined does not say what it unlocks.
	uint32_t known = point.id == POINT_GO_RELEASE ? locks_find(code, address) : NO_INDEX;
	uint32_t step = point.id == POINT_GO_ACQUIRE ? LOCK_GO_WAITS
			: point.id == POINT_GO_PARK  ? LOCK_GO_PARKS
						     : LOCK_WAKES;
	if (point.id == POINT_GO_ACQUIRE && (uint8_t)point.values[1])
		step |= LOCK_STEP_AGAIN;
	lock_step(event, step, known != NO_INDEX ? known : locks_obtain(sink, code, address, kind, stack), stack);
}

bool waits_translate(struct sink *sink, struct code_views *code, struct wait_thread *thread, struct raw_point point,
		     struct point_event *event)
{
	size_t fewest = point.id == POINT_SYSCALL                                      ? 5
			: point.id == POINT_SYSCALL_END || point.id == POINT_CONDITION ? 2
			: point.id > POINT_GO_HAND_OVER                                ? 0
										       : 1;
	if (point.count < fewest)
		return false;
	const uint64_t *values = point.values;
	switch ((enum point_id)point.id) {
	case POINT_LOCK_RESULT:
		end_call(sink, code, thread, point, event);
		break;
	case POINT_UNLOCK:
		lock_step(event, LOCK_RELEASED, locks_find(code, thread->last_unlocked = values[0]), 0);
		break;
	case POINT_SYSCALL:
		begin_syscall(sink, code, thread, point, event);
		break;
	case POINT_SYSCALL_END:
		end_syscall(thread, point, event);
		break;
	case POINT_LOCK:
		thread->new_context = stacks_number(sink, code, values, point.count);
		break;
	case POINT_CONDITION:
		push_call(thread, (struct lock_call){values[0], values[1], point.sp, .kind = LOCK_CONDITION});
		lock_step(event, LOCK_RELEASED, locks_find(code, values[1]), 0);
		break;
	case POINT_JOIN:
	case POINT_BARRIER:
		push_call(thread, (struct lock_call){values[0], 0, point.sp,
						     .kind = point.id == POINT_JOIN ? LOCK_JOIN : LOCK_BARRIER});
		break;
	case POINT_RENEW:
		map_remove(&code->lock_by_address, values[0]);
		break;
	case POINT_GO_WAIT_END:
	case POINT_GO_PARK_END:
		event->kind = EVENT_LOCK;
		event->detail = point.id == POINT_GO_WAIT_END ? LOCK_GO_WAITED : LOCK_GO_UNPARKED;
		break;
	default:
		translate_go(sink, code, point, event);
	}
	return true;
}
