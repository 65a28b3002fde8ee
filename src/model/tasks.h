// Events that move a runtime's tasks, with their stacks, between threads. Only live tasks are kept.
#pragma once

#include "model/state.h"

// Takes any event that is not of a call. Returns the task that it is about, if any: unless it names another, that is
// the one that the thread was running.
struct runtime_task *tasks_apply(struct walk *walk, struct thread_state *thread, const struct event *event);
// Closes its calls, and frees it.
void tasks_end(struct walk *walk, struct runtime_task *task, enum outcome outcome);

// For a task that was there before the walk began.
struct runtime_task *tasks_meet(struct walk *walk, const struct trace_task *known);
// The thread was running it then.
void tasks_resume(struct walk *walk, struct thread_state *thread, uint64_t task_id);

// Drops the tasks of the flagged processes.
void tasks_forget(struct walk *walk, const bool *processes);
void tasks_finish(struct walk *walk);
