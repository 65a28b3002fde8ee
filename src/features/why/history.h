// All that a trace says of who waited, and of who may have ended each wait, kept so that it can be looked up by time.
// gathering.h fills it in.
//
// An *actor* is a thread or a runtime's task. The first actors are the trace's threads, in their order.
#pragma once

#include "features/why/stack_table.h"

enum spell_kind {
	// A thread runs whenever it is in none of these.
	SPELL_ASLEEP,
	SPELL_PREEMPTED,
	SPELL_STALLED,   // it waited for weft
	SPELL_UNCHECKED, // in a system call that may have slept
	// A runtime's task is always in one of these.
	SPELL_ON_THREAD,
	SPELL_BLOCKED,
	SPELL_READY,
};

#define TIME_UNKNOWN UINT64_MAX

// A stretch of an actor's time. Its spells do not overlap.
struct spell {
	uint64_t start_ns, end_ns;
	uint64_t woken_ns;                   // when the kernel made it ready to run, or TIME_UNKNOWN
	const char *reason;                  // the system call, or the runtime's word; or NULL
	const char *waker_name, *rival_name; // as the kernel had them; or NULL
	uint32_t stack;
	uint32_t lock;     // or NO_INDEX
	uint32_t other;    // the actor that woke it, or the thread that it ran on; or NO_INDEX
	uint32_t transfer; // that of its system call, or else the first one after it; or NO_INDEX
	uint32_t waker_stack;
	uint64_t signalled_ns;  // when `other` did that
	uint16_t core_plus_one; // that it queued for
	uint8_t kind;
	bool is_cut_short : 1; // its thread ended in it
	bool is_fault : 1, is_throttled : 1, by_interrupt : 1;
	bool owns_transfer : 1, has_failed : 1; // the second says that its time ran out, or that a signal came
};

// Someone had a core or a thread.
struct tenure {
	uint64_t start_ns, end_ns;
	uint32_t actor;
};

typedef VEC(struct tenure) tenure_vec;

struct actor {
	uint32_t process;
	uint64_t task_id;                       // 0 for a thread
	uint32_t creator;                       // the function that made a runtime's task, or NO_INDEX
	uint32_t function;                      // that a runtime's task starts with, or NO_INDEX
	uint32_t parent;                        // the actor that started it, or NO_INDEX
	uint64_t spawned_ns, born_ns, ended_ns; // the first is when the parent did; the last may be TIME_UNKNOWN
	VEC(struct spell) spells;
	tenure_vec tenants; // of a thread: the runtime's tasks that it ran
	tenure_vec assists; // of a runtime's task: when it worked for the collector
};

// A lock was let go while someone waited for it.
struct handoff {
	uint64_t time_ns;
	uint64_t since_ns; // when a shared hold began; TIME_UNKNOWN for any other
	uint32_t actor, stack;
};

typedef VEC(struct handoff) handoff_vec;

// A system call that used a channel; see features/sched/format.h.
struct transfer {
	uint64_t key;
	uint64_t start_ns, end_ns;
	uint32_t actor, stack;
	uint32_t next;    // the same thread's, or NO_INDEX
	uint32_t channel; // or NO_INDEX
	uint8_t detail;
};

// The collector stopped every task of a process.
struct world_stop {
	uint64_t start_ns, end_ns;
	uint64_t held_up_ns; // until then it waited for `laggard` to stop
	uint32_t stopper, laggard;
};

typedef VEC(struct world_stop) world_stop_vec;

// A thread is listed by its own id, and by its process's.
struct thread_with_id {
	uint32_t id, thread;
};

struct history {
	struct trace *trace;
	struct stack_table stacks;
	VEC(struct actor) actors;
	struct map actor_by_task;
	VEC(struct thread_with_id) threads_by_id; // in order
	VEC(struct transfer) transfers;
	VEC(index_vec) channels;    // the transfers that passed through each, by their start
	VEC(handoff_vec) handoffs;  // by lock
	VEC(tenure_vec) cores;      // by their number, plus one
	VEC(world_stop_vec) pauses; // by process
};

void history_init(struct history *history, struct trace *trace);
void history_deinit(struct history *history);
// Adds it if it is new.
uint32_t history_actor(struct history *history, uint32_t process, struct task task);
// NO_INDEX if it has no history.
uint32_t history_find_actor(const struct history *history, uint32_t process, struct task task);
// The runtime's task that the actor was running then, if it is a thread that was; or else itself.
uint32_t history_tenant_at(const struct history *history, uint32_t actor, uint64_t time_ns);
// The thread that the actor is, or that it was last on by then; or NO_INDEX.
uint32_t history_thread_at(const struct history *history, uint32_t actor, uint64_t time_ns);

// The index of the first of a vector's items that ends after this time. They must be in order, and must not overlap.
#define FIRST_ENDING_AFTER(vec, time_ns) COUNT_UP_TO((vec)->items, (vec)->count, end_ns, time_ns)
