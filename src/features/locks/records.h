// The locks that a trace's records name.
#pragma once

#include "features/locks/format.h"
#include "trace/hooks.h"

struct trace_lock {
	uint64_t address;
	uint32_t process, kind;
	uint32_t frame;   // where it was first used, as events number those
	const char *name; // or NULL
};

typedef VEC(struct trace_lock) trace_lock_vec;

extern const struct trace_hooks locks_trace_hooks;

static inline const trace_lock_vec *trace_locks(const struct trace *trace)
{
	return trace->features[FEATURE_LOCKS];
}

// The lock of an OBJECT_AND_STACK, or NO_INDEX if the trace does not have it.
static inline uint32_t trace_lock_in(const struct trace *trace, uint64_t value)
{
	uint32_t lock_plus_one = (uint32_t)value;
	return lock_plus_one <= trace_locks(trace)->count ? lock_plus_one - 1 : NO_INDEX;
}

static inline enum lock_kind trace_lock_kind(const struct trace *trace, uint32_t lock)
{
	return trace_locks(trace)->items[lock].kind;
}

// Whether a wait on it is a wait for work, and so no contention.
static inline bool trace_lock_is_idle(const struct trace *trace, uint32_t lock)
{
	return lock_kind_is_idle(trace_lock_kind(trace, lock));
}

const char *lock_kind_name(enum lock_kind kind);
// Its variable's name, or else its address and where it was first used. The caller frees it.
char *lock_name(struct trace *trace, uint32_t lock);
