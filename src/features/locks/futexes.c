#include "features/locks/futexes.h"

#include "features/locks/calls.h"
#include "features/python/interpreter.h"

enum {
	// No lock of a C library is larger, so its futexes lie within this many bytes of its address.
	LARGEST_LOCK = 56,
	TELLING_FRAMES = 8,
	LOCK_FUNCTION_FRAMES = 4,
	// A mutex's futex is its first word in glibc, and its second in musl.
	MUTEX_FUTEX_REACH = 8,
};

bool callers_mention(struct callers callers, const char *const *words)
{
	for (size_t i = 0; i < MIN(callers.count, TELLING_FRAMES); i++) {
		const char *name = code_views_caller_name(callers.code, callers.pcs[i]);
		for (const char *const *word = words; *word; word++)
			if (strstr(name, *word))
				return true;
	}
	return false;
}

// Only the functions that wait on it can tell what a bare futex is. The first of these that fits holds.
static const struct {
	enum lock_kind kind;
	const char *words[9];
} FUTEX_USERS[] = {
	{LOCK_LIBC, {"__lll_lock_wait_private", "__lll_lock_wake_private"}},
	{LOCK_FUTEX, {"runtime.lock2", "runtime.unlock2", "lock_contended"}},
	{LOCK_JOIN, {"pthread_join", "pthread_clockjoin", "pthread_timedjoin"}},
	{LOCK_BARRIER, {"pthread_barrier_wait"}},
	{LOCK_CONDITION, {"Condvar", "condvar", "pthread_cond_"}},
	{LOCK_IDLE,
	 {"runtime.futex", "Parker", "thread4park", "Thread4park", "4mpmc", "thread_parking", "__atomic_futex_unsigned",
	  "gomp_"}},
};

// For a trace in which the functions that take locks have no probes. Returns LOCK_FUTEX if it is none of theirs.
static enum lock_kind kind_of_unprobed(struct callers callers)
{
	if (CALLERS_MENTION(callers, "pthread_mutex_"))
		return LOCK_MUTEX;
	if (CALLERS_MENTION(callers, "pthread_rwlock_"))
		return LOCK_RWLOCK;
	bool is_semaphore = CALLERS_MENTION(callers, "sem_wait", "sem_timedwait", "sem_clockwait", "sem_post");
	return is_semaphore ? LOCK_SEMAPHORE : LOCK_FUTEX;
}

// Each lock's futex by itself, or NO_INDEX.
static uint32_t obtain_unprobed(const struct transcriber *at, uint64_t address, struct callers callers)
{
	// The frames further out may be those of a call that a signal's handler has interrupted.
	callers.count = MIN(callers.count, LOCK_FUNCTION_FRAMES);
	enum lock_kind kind = sees_only_waits(at) ? kind_of_unprobed(callers) : LOCK_FUTEX;
	return kind == LOCK_FUTEX ? NO_INDEX : locks_obtain(at, address, kind, callers.stack);
}

static enum lock_kind kind_of_futex(struct callers callers)
{
	for (size_t i = 0; i < ARRAY_SIZE(FUTEX_USERS); i++)
		if (callers_mention(callers, FUTEX_USERS[i].words))
			return FUTEX_USERS[i].kind;
	return LOCK_FUTEX;
}

static bool call_owns_futex(const struct lock_call *call, uint64_t address, struct callers callers)
{
	if (call->kind == LOCK_JOIN)
		return !CALLERS_MENTION(callers, "__lll_lock_w");
	bool in_lock = call->kind != ALLOCATION && address - call->address < LARGEST_LOCK;
	bool in_frame = call->sp - (uint32_t)address < LARGEST_WAITER_FRAME;
	return in_lock || ((call->kind == LOCK_CONDITION || call->kind == LOCK_BARRIER) && in_frame);
}

uint32_t futex_waited_for(const struct transcriber *at, uint64_t address, struct callers callers)
{
	uint64_t gil = interpreter_gil_of_futex(at->code, address);
	if (gil)
		return locks_obtain(at, gil, LOCK_GIL, callers.stack);
	const struct lock_call *call = innermost_call(lock_thread_of(at));
	if (call && call->mutex && address - call->mutex < MUTEX_FUTEX_REACH)
		return locks_obtain(at, call->mutex, LOCK_MUTEX, callers.stack);
	if (call && call_owns_futex(call, address, callers)) {
		uint64_t own = call->kind == LOCK_JOIN ? address : call->address;
		uint32_t lock = locks_obtain(at, own, call->kind, callers.stack);
		// Whoever wakes it names only the futex.
		locks_note_futex(at, address, lock);
		return lock;
	}
	uint32_t lock = obtain_unprobed(at, address, callers);
	if (lock == NO_INDEX)
		lock = locks_find(at, address);
	return lock != NO_INDEX ? lock : locks_obtain(at, address, kind_of_futex(callers), callers.stack);
}

// The waker's events may be read before those of the thread that it wakes.
static uint32_t lock_of_wake(const struct transcriber *at, uint64_t address, struct callers callers)
{
	uint64_t gil = interpreter_gil_of_futex(at->code, address);
	if (gil)
		return locks_obtain(at, gil, LOCK_GIL, callers.stack);
	const struct lock_thread *thread = lock_thread_of(at);
	uint32_t lock = obtain_unprobed(at, address, callers);
	if (lock == NO_INDEX)
		lock = locks_find(at, address);
	if (lock == NO_INDEX)
		lock = locks_find_futex(at, address);
	if (lock == NO_INDEX && address - thread->last_unlocked < LARGEST_LOCK &&
	    CALLERS_MENTION(callers, "pthread_rwlock_", "sem_post"))
		return locks_obtain(at, thread->last_unlocked,
				    CALLERS_MENTION(callers, "sem_post") ? LOCK_SEMAPHORE : LOCK_RWLOCK, callers.stack);
	if (lock == NO_INDEX && address - thread->last_unlocked < MUTEX_FUTEX_REACH)
		lock = locks_find(at, thread->last_unlocked);
	if (lock != NO_INDEX || !callers.count || CALLERS_MENTION(callers, "pthread_", "sem_post"))
		return lock;
	return locks_obtain(at, address, kind_of_futex(callers), callers.stack);
}

void futex_translate_wake(const struct transcriber *at, uint64_t address, struct callers callers,
			  struct point_event *event)
{
	if (callers.stack)
		lock_step_of_none(event, LOCK_WAKES, callers.stack);
	lock_step(event, LOCK_WAKES, lock_of_wake(at, address, callers), callers.stack);
}

uint32_t futex_find_holder(const struct transcriber *at, uint64_t address)
{
	struct {
		uint32_t futex, depth, owner;
	} mutex;
	const struct remote *remote = &at->code->remote;
	if (error_discard(remote_read(remote, address, &mutex, sizeof(mutex))) || !mutex.futex || !mutex.owner)
		return 0;
	return (uint32_t)procfs_outer_tid(remote->pid, mutex.owner);
}
