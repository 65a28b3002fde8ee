// A task is what makes calls and waits: a thread, a coroutine, or one of those that a language's runtime schedules.
#pragma once

#include "base/bytes.h"
#include "base/cursor.h"

enum task_kind {
	TASK_KIND_THREAD,
	// A trace does not say which of a thread's stacks is its own. So a walk gives a coroutine's calls to the thread
	// that runs it, and a reader that must keep them apart, as a timeline must, does so by their `stack`.
	TASK_KIND_COROUTINE,
	TASK_KIND_RUNTIME,
};

// Names a task within its process. Every call, event and wait has one.
struct task {
	enum task_kind kind;
	uint64_t id; // a thread's or a stack's number in the trace, or the id that the runtime gave
};

// What a thread runs. `runtime_id` is 0 while that is no task of a runtime.
static inline struct task task_on_thread(uint32_t thread, uint64_t runtime_id)
{
	if (runtime_id)
		return (struct task){TASK_KIND_RUNTIME, runtime_id};
	return (struct task){TASK_KIND_THREAD, thread};
}

// 0 for a task of another kind.
static inline uint64_t task_runtime_id(struct task task)
{
	return task.kind == TASK_KIND_RUNTIME ? task.id : 0;
}

// What a walk knows of a runtime's task while that lives.
struct runtime_task {
	uint64_t id;
	uint32_t process;
	uint32_t function, creator; // NO_INDEX if unknown
	byte_vec labels;            // a key and a value, each with a NUL after it, and so on
	bool is_borrower;           // it serves callbacks on the stack of a thread that the runtime did not start
	bool shown;                 // it passes the filters
	uint8_t state;              // its last enum task_state
	uint32_t reason;            // the text of why it waits, or NO_INDEX
	uint32_t thread;            // NO_INDEX while it is parked
	struct stack *stack;        // NULL unless it is
};

static inline uint64_t runtime_task_key(uint32_t process, uint64_t id)
{
	return (uint64_t)process << 44 ^ id;
}

static inline struct cursor runtime_task_labels(const struct runtime_task *task)
{
	return cursor_over(task->labels.items, task->labels.count);
}
