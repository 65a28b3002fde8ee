#include "features/locks/records.h"

#include <inttypes.h>

#include "present/stacks.h"

const char *lock_kind_name(enum lock_kind kind)
{
	static const char *const names[LOCK_KIND_COUNT] = {
		[LOCK_MUTEX] = "mutex",
		[LOCK_RWLOCK] = "rwlock",
		[LOCK_SEMAPHORE] = "semaphore",
		[LOCK_LIBC] = "libc",
		[LOCK_FUTEX] = "futex",
		[LOCK_TASK_MUTEX] = "sync.Mutex",
		[LOCK_TASK_RWLOCK] = "sync.RWMutex",
		[LOCK_TASK_SEMAPHORE] = "go-semaphore",
		[LOCK_CHANNEL] = "channel",
		[LOCK_CONDITION] = "condition",
		[LOCK_JOIN] = "join",
		[LOCK_BARRIER] = "barrier",
		[LOCK_SELECT] = "select",
		[LOCK_IDLE] = "idle",
		[LOCK_GIL] = "gil",
	};
	return names[kind];
}

char *lock_name(struct trace *trace, uint32_t index)
{
	const struct trace_lock *lock = &trace_locks(trace)->items[index];
	if (lock->name)
		return must_strdup(lock->name);
	const char *function = stack_own_function(trace, trace_stack_of(trace, lock->frame));
	if (!function)
		return must_format("0x%" PRIx64, lock->address);
	return must_format("0x%" PRIx64 " in %s", lock->address, function);
}

static bool read_lock(const struct trace *trace, trace_lock_vec *locks, const struct record *record)
{
	const uint64_t *n = record->numbers;
	if (n[0] >= trace->processes.count || n[3] > trace->unwound.count)
		return false;
	struct trace_lock lock = {
		.process = (uint32_t)n[0],
		.address = n[1],
		.kind = n[2] < LOCK_KIND_COUNT ? (uint32_t)n[2] : LOCK_FUTEX,
		.frame = (uint32_t)n[3],
	};
	lock.name = lock.kind == LOCK_GIL ? "the GIL" : NULL;
	VEC_PUSH(locks, lock);
	return true;
}

static bool read_name(trace_lock_vec *locks, const struct record *record)
{
	uint64_t lock = record->numbers[0];
	if (lock >= locks->count)
		return false;
	locks->items[lock].name = record_string(record, 0);
	return true;
}

static bool read_record(struct trace *trace, const struct record *record)
{
	trace_lock_vec *locks = trace->features[FEATURE_LOCKS];
	if (record->type == RECORD_LOCK)
		return read_lock(trace, locks, record);
	if (record->type == RECORD_LOCK_NAME)
		return read_name(locks, record);
	return true;
}

static void deinit_state(void *state)
{
	trace_lock_vec *locks = state;
	VEC_FREE(locks);
}

const struct trace_hooks locks_trace_hooks = {
	.state_size = sizeof(trace_lock_vec),
	.read_record = read_record,
	.deinit_state = deinit_state,
};
