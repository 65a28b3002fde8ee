#include "features/locks/capture.h"

#include <errno.h>
#include <linux/futex.h>

#include "code/go/module.h"
#include "features/go/point_ids.h"
#include "features/locks/numbering.h"
#include "features/locks/point_ids.h"
#include "features/sched/arch.h"
#include "features/sched/point_ids.h"

enum {
	// No lock of a C library is larger, so its futexes lie within this many bytes of its address.
	LARGEST_LOCK = 56,
	TELLING_FRAMES = 8,
	// A mutex's futex is its first word in glibc, and its second in musl.
	MUTEX_FUTEX_REACH = 8,
	// musl's condition variables sleep on a word in the waiter's frame.
	LARGEST_WAITER_FRAME = 512,
	SMALLEST_SIGNAL_FRAME = 512,
	LARGEST_STACK = 8 << 20,
	SMALLEST_LOCK = 32,
	MAX_SYSCALL_NUMBER = 1024,
	MAX_FLIGHT_TEXTS = 1 << 14,
	ALLOCATION = LOCK_KIND_COUNT, // as the kind of a call
};

static const struct lock_call *innermost_call(const struct wait_thread *thread)
{
	return thread->call_count ? &thread->calls[thread->call_count - 1] : NULL;
}

// Calls that a jump has left, or that this one replaces by a tail call, are dropped.
static void push_call(struct wait_thread *thread, struct lock_call call)
{
	while (thread->call_count && (int32_t)(call.sp - thread->calls[thread->call_count - 1].sp) >= 0)
		thread->call_count--;
	// One function of a library may call another for the same lock.
	for (uint32_t i = 0; i < thread->call_count; i++)
		if (thread->calls[i].address == call.address ||
		    (call.address && thread->calls[i].mutex == call.address))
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
	uint32_t operation = point_argument(slot.word);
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

size_t waits_match_usual(struct sink *sink, struct code_views *code, struct wait_thread *thread,
			 const volatile struct slot *slots, size_t count, uint32_t *step, uint64_t *value)
{
	if (count < 2 || thread->call_count || thread->new_context)
		return 0;
	uint64_t address = slots[0].ticks;
	uint32_t lock = locks_find(sink, code, address);
	struct slot second = {slots[1].ticks, slots[1].word, slots[1].sp};
	if (lock != NO_INDEX && second.word == WORD(WORD_POINT, POINT_UNLOCK)) {
		thread->last_unlocked = address;
		*step = LOCK_RELEASED;
		*value = OBJECT_AND_STACK(lock, 0);
		return 2;
	}
	if (lock == NO_INDEX || count < 4 || WORD_KIND(second.word) != WORD_UNTIMED || slots[2].word != WORD_VALUE ||
	    (uint32_t)slots[2].ticks || slots[3].word != WORD(WORD_POINT, POINT_LOCK_RESULT) ||
	    slots[3].sp != second.sp)
		return 0;
	struct lock_call call =
		call_of(second, address, slots[0].sp, map_get(&thread->stack_by_context, context_of(second)));
	*step = LOCK_ACQUIRED | call.flags;
	*value = OBJECT_AND_STACK(lock, call.stack);
	return call.stack != NO_INDEX && sink->locks.known.items[lock].kind == call.kind ? 4 : 0;
}

static void lock_step(struct point_event *event, uint32_t step, uint32_t lock, uint32_t stack)
{
	if (lock == NO_INDEX)
		return;
	event->kind = EVENT_LOCK;
	event->detail = step;
	event->value = OBJECT_AND_STACK(lock, stack);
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

static void end_call(struct sink *sink, struct code_views *code, struct wait_thread *thread, struct raw_point point,
		     struct point_event *event)
{
	while (thread->call_count && (int32_t)(point.sp - thread->calls[thread->call_count - 1].sp) > 0)
		thread->call_count--;
	if (!thread->call_count || thread->calls[thread->call_count - 1].sp != point.sp)
		return;
	struct lock_call call = thread->calls[--thread->call_count];
	uint32_t result = (uint32_t)point.values[0];
	if (call.kind == ALLOCATION)
		end_allocation(point.values[0], call.address, event);
	else if (call.mutex)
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
	if (STACK_HAS("pthread_join", "pthread_clockjoin", "pthread_timedjoin"))
		return LOCK_JOIN;
	if (STACK_HAS("pthread_barrier_wait"))
		return LOCK_BARRIER;
	if (STACK_HAS("Condvar", "condvar", "pthread_cond_"))
		return LOCK_CONDITION;
	return STACK_HAS("runtime.futex", "Parker", "thread4park", "thread_parking", "__atomic_futex_unsigned", "gomp_")
		       ? LOCK_IDLE
		       : LOCK_FUTEX;
}

static bool call_owns_futex(const struct code_views *code, const struct lock_call *call, uint64_t address,
			    const uint64_t *pcs, size_t count)
{
	if (call->kind == LOCK_JOIN)
		return !STACK_HAS("__lll_lock_w");
	bool in_lock = call->kind != ALLOCATION && address - call->address < LARGEST_LOCK;
	bool in_frame = call->sp - (uint32_t)address < LARGEST_WAITER_FRAME;
	return in_lock || ((call->kind == LOCK_CONDITION || call->kind == LOCK_BARRIER) && in_frame);
}

static uint32_t lock_of_futex(struct sink *sink, struct code_views *code, const struct wait_thread *thread,
			      uint64_t address, const uint64_t *pcs, size_t count, uint32_t stack)
{
	const struct lock_call *call = innermost_call(thread);
	if (call && call->mutex && address - call->mutex < MUTEX_FUTEX_REACH)
		return locks_obtain(sink, code, call->mutex, LOCK_MUTEX, stack);
	if (call && call_owns_futex(code, call, address, pcs, count)) {
		uint64_t own = call->kind == LOCK_JOIN ? address : call->address;
		uint32_t lock = locks_obtain(sink, code, own, call->kind, stack);
		// Whoever wakes it names only the futex.
		map_put(&code->lock_by_futex, address, lock);
		return lock;
	}
	uint32_t lock = locks_find(sink, code, address);
	return lock != NO_INDEX ? lock : locks_obtain(sink, code, address, kind_of_futex(code, pcs, count), stack);
}

// The waker's events may be read before those of the thread that it wakes.
static uint32_t lock_of_wake(struct sink *sink, struct code_views *code, const struct wait_thread *thread,
			     uint64_t address, const uint64_t *pcs, size_t count, uint32_t stack)
{
	uint32_t lock = locks_find(sink, code, address);
	if (lock == NO_INDEX)
		lock = locks_look_up(sink, code, &code->lock_by_futex, address);
	if (lock == NO_INDEX && address - thread->last_unlocked < LARGEST_LOCK &&
	    STACK_HAS("pthread_rwlock_", "sem_post"))
		return locks_obtain(sink, code, thread->last_unlocked,
				    STACK_HAS("sem_post") ? LOCK_SEMAPHORE : LOCK_RWLOCK, stack);
	if (lock == NO_INDEX && address - thread->last_unlocked < MUTEX_FUTEX_REACH)
		lock = locks_find(sink, code, thread->last_unlocked);
	if (lock != NO_INDEX || STACK_HAS("pthread_", "sem_post"))
		return lock;
	return locks_obtain(sink, code, address, kind_of_futex(code, pcs, count), stack);
}

static uint32_t text_of_syscall(struct sink *sink, uint32_t number)
{
	if (syscall_name(number))
		return sink_text(sink, syscall_name(number));
	AUTO_FREE char *name = number < MAX_SYSCALL_NUMBER ? must_format("syscall_%u", number) : NULL;
	return sink_text(sink, name ? name : "unknown");
}

static struct open_syscall *innermost_syscall(struct wait_thread *thread)
{
	return thread->syscall_count ? &thread->syscalls[thread->syscall_count - 1] : NULL;
}

// Only a handler can make a system call within another, and its frame lies well below, or on another stack.
static void drop_abandoned_syscalls(struct wait_thread *thread, uint32_t sp)
{
	for (; thread->syscall_count; thread->syscall_count--) {
		uint32_t rise = sp + SMALLEST_SIGNAL_FRAME - innermost_syscall(thread)->sp;
		if (rise >= LARGEST_STACK && thread->syscall_count < MAX_NESTED_WAITS)
			return;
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
	drop_abandoned_syscalls(thread, point.sp);
	struct open_syscall *open = &thread->syscalls[thread->syscall_count++];
	*open = (struct open_syscall){.sp = point.sp, .sleeps = point.values[3], .recorded = recorded};
	if (!recorded) {
		lock_step(event, LOCK_WAKES, lock_of_wake(sink, code, thread, point.values[1], pcs, count, stack),
			  stack);
		return;
	}
	event->kind = EVENT_SYSCALL;
	event->detail = open->name = text_of_syscall(sink, number);
	open->lock =
		number == __NR_futex ? lock_of_futex(sink, code, thread, point.values[1], pcs, count, stack) : NO_INDEX;
	open->lock_sweeps = sink->locks.sweeps;
	open->stack = stack;
	event->value = OBJECT_AND_STACK(open->lock, stack);
}

bool waits_restart(struct sink *sink, struct wait_thread *thread, struct point_event *event)
{
	struct open_syscall *open = innermost_syscall(thread);
	if (!open || !open->interrupted || !open->recorded)
		return false;
	open->interrupted = false;
	event->kind = EVENT_SYSCALL;
	event->detail = open->name;
	// During a long wait, a flight recorder may have given the lock's number to another.
	if (open->lock != NO_INDEX && !locks_keep(sink, open->lock, open->lock_sweeps))
		open->lock = NO_INDEX;
	event->value = OBJECT_AND_STACK(open->lock, open->stack);
	return true;
}

void waits_discount_sleep(struct wait_thread *thread)
{
	for (uint32_t i = 0; i < thread->syscall_count; i++)
		thread->syscalls[i].sleeps++;
}

// Ends the innermost one as far as the trace goes, by its return or by a signal.
static void break_off_syscall(struct sink *sink, struct wait_thread *thread, uint64_t sleeps, struct point_event *event)
{
	struct open_syscall *open = innermost_syscall(thread);
	uint64_t slept = sleeps - MIN(open->sleeps, sleeps);
	if (slept)
		waits_restart(sink, thread, &thread->restart);
	event->kind = open->recorded && !open->interrupted ? EVENT_SYSCALL_END : EVENT_PROBE;
	event->value = slept > 0;
	open->interrupted = true;
	// These sleeps are accounted for, in it and in the calls around it.
	for (uint32_t i = 0; i < thread->syscall_count; i++)
		thread->syscalls[i].sleeps += slept;
}

static void end_syscall(struct sink *sink, struct wait_thread *thread, struct raw_point point,
			struct point_event *event)
{
	for (uint32_t count = thread->syscall_count; count > 0; count--) {
		if (thread->syscalls[count - 1].sp != point.sp)
			continue;
		thread->syscall_count = count;
		break_off_syscall(sink, thread, point.values[1], event);
		thread->syscall_count--;
		return;
	}
}

uint32_t waits_waker_name(struct sink *sink, const char *name)
{
	// Threads that come and go may each have a name of their own, and a flight recorder keeps every text.
	bool is_full = sink->flight && sink->text_by_hash.count >= MAX_FLIGHT_TEXTS;
	return is_full ? map_get(&sink->text_by_hash, hash_string(name)) : sink_text(sink, name);
}

static enum lock_kind kind_of_go_semaphore(const struct code_views *code, const uint64_t *pcs, size_t count)
{
	count = MIN(count, 3);
	if (STACK_HAS("(*Mutex).lockSlow", "(*Mutex).unlockSlow"))
		return LOCK_TASK_MUTEX;
	if (STACK_HAS("RWMutex", "SemacquireMutex"))
		return LOCK_TASK_RWLOCK;
	return STACK_HAS("WaitGroup", "sync.runtime_Semacquire") ? LOCK_JOIN : LOCK_TASK_SEMAPHORE;
}

static void translate_go(struct sink *sink, struct code_views *code, struct raw_point point, struct point_event *event)
{
	size_t numbers = point.id == POINT_GO_ACQUIRE ? 2 : 1;
	if (point.count < numbers + 2)
		return;
	const uint64_t *pcs = point.values + numbers;
	size_t count = point.count - numbers;
	const struct code_view *view = code_views_find(code, pcs[0]);
	const struct go_module *go = view ? go_module(view->module->binary) : NULL;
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
	uint32_t known = point.id == POINT_GO_RELEASE ? locks_find(sink, code, address) : NO_INDEX;
	uint32_t step = point.id == POINT_GO_ACQUIRE ? LOCK_TASK_WAITS
			: point.id == POINT_GO_PARK  ? LOCK_TASK_PARKS
						     : LOCK_WAKES;
	if (point.id == POINT_GO_ACQUIRE && (uint8_t)point.values[1])
		step |= LOCK_STEP_AGAIN;
	lock_step(event, step, known != NO_INDEX ? known : locks_obtain(sink, code, address, kind, stack), stack);
}

static size_t fewest_values(uint32_t point)
{
	if (point == POINT_SYSCALL)
		return 5;
	if (point == POINT_SYSCALL_END || point == POINT_CONDITION || point == POINT_ALLOCATE_MANY)
		return 2;
	return point != POINT_GO_WAIT_END && point != POINT_GO_PARK_END;
}

// musl's condition variables release their mutex by the public function, which the trace has been told of already.
static void unlock(struct sink *sink, struct code_views *code, struct wait_thread *thread, struct raw_point point,
		   struct point_event *event)
{
	const struct lock_call *call = innermost_call(thread);
	uint64_t address = thread->last_unlocked = point.values[0];
	bool in_condition = call && call->mutex == address && call->sp - point.sp - 1 < LARGEST_WAITER_FRAME;
	if (!in_condition)
		lock_step(event, LOCK_RELEASED, locks_find(sink, code, address), 0);
}

bool waits_translate(struct sink *sink, struct code_views *code, struct wait_thread *thread, struct raw_point point,
		     struct point_event *event)
{
	if (point.count < fewest_values(point.id))
		return false;
	const uint64_t *values = point.values;
	switch (point.id) {
	case POINT_LOCK_RESULT:
		end_call(sink, code, thread, point, event);
		break;
	case POINT_UNLOCK:
		unlock(sink, code, thread, point, event);
		break;
	case POINT_SYSCALL:
		begin_syscall(sink, code, thread, point, event);
		break;
	case POINT_SYSCALL_END:
		end_syscall(sink, thread, point, event);
		break;
	case POINT_SYSCALL_SIGNAL:
		if (thread->syscall_count)
			break_off_syscall(sink, thread, values[0], event);
		break;
	case POINT_ALLOCATE:
	case POINT_ALLOCATE_MANY:
		push_call(thread,
			  (struct lock_call){.address = point.id == POINT_ALLOCATE ? values[0] : values[0] * values[1],
					     .sp = point.sp,
					     .kind = ALLOCATION});
		break;
	case POINT_LOCK_STACK:
		thread->new_context = stacks_number(sink, code, values, point.count);
		break;
	case POINT_CONDITION:
		push_call(thread, (struct lock_call){values[0], values[1], point.sp, .kind = LOCK_CONDITION});
		lock_step(event, LOCK_RELEASED, locks_find(sink, code, values[1]), 0);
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
		event->detail = point.id == POINT_GO_WAIT_END ? LOCK_TASK_WAITED : LOCK_TASK_UNPARKED;
		break;
	default:
		translate_go(sink, code, point, event);
	}
	return true;
}
