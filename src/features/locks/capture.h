// Turns the points in locks and system calls into a trace's events.
#pragma once

#include "features/go/capture.h"
#include "protocol/pool.h"

enum {
	MAX_NESTED_WAITS = 8
};

// A call of a function that takes a lock, or waits for something else. A signal handler may nest another.
struct lock_call {
	uint64_t address; // for an allocation, the size
	uint64_t mutex;   // that a condition variable will take again, or 0
	uint32_t sp, stack;
	uint8_t kind, flags; // enum lock_kind, and the flags of an enum lock_step
};

struct open_syscall {
	uint32_t sp;
	uint32_t name, lock, stack; // as in its EVENT_SYSCALL
	uint32_t lock_sweeps;       // as it began
	uint64_t sleeps;            // of the thread, as it began
	bool recorded;
	bool interrupted; // the trace shows it ended by a signal, but the kernel may restart it
};

struct wait_thread {
	struct lock_call calls[MAX_NESTED_WAITS];
	struct open_syscall syscalls[MAX_NESTED_WAITS];
	uint32_t call_count, syscall_count;
	uint32_t new_context;        // the stack of the WORD_UNTIMED that comes next, or 0
	struct map stack_by_context; // by caller and stack pointer
	uint64_t last_unlocked;
	struct point_event restart; // if it has a kind, it belongs before the event just translated
};

// For a WORD_UNTIMED, which writes no event of its own. `state` is the lock's first word.
void waits_begin_lock(struct sink *sink, struct code_views *code, struct wait_thread *thread, struct slot slot,
		      uint64_t address, uint32_t state);
// A shortcut for a known lock that is released, or taken without a wait, given slots that start with a value. Returns
// how many of them make that EVENT_LOCK, or 0.
size_t waits_match_usual(struct sink *sink, struct code_views *code, struct wait_thread *thread,
			 const volatile struct slot *slots, size_t count, uint32_t *step, uint64_t *value);
// Returns false if the point makes no sense.
bool waits_translate(struct sink *sink, struct code_views *code, struct wait_thread *thread, struct raw_point point,
		     struct point_event *event);
// The thread has slept. If that was in a system call that was restarted, returns true and its new beginning.
bool waits_restart(struct sink *sink, struct wait_thread *thread, struct point_event *event);
// The kernel has counted a stop by weft among the thread's sleeps.
void waits_discount_sleep(struct wait_thread *thread);
// The trace's number for the text, or NO_INDEX if there are too many.
uint32_t waits_waker_name(struct sink *sink, const char *name);
