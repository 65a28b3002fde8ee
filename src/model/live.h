// The same walk over calls, for a recording that is still going on.
#pragma once

#include "model/calls.h"

struct live_walk;

// `outline` may grow between calls. Of its functions and texts only the counts are used.
struct live_walk *live_walk_create(struct trace *outline, struct call_visitor *visitor);
// The calls that are still open end without the visitor's hearing of it.
void live_walk_destroy(struct live_walk *live);
// A walk takes either whole chunks, which it uses up,
void live_walk_chunk(struct live_walk *live, struct event_chunk *chunk);
// or single events in order of time.
void live_walk_event(struct live_walk *live, uint32_t thread, const struct event *event);
void live_walk_meet(struct live_walk *live, const struct trace_task *known);
// Appends what a reader needs to start from here and, unless `starts` is NULL, when each open call began.
void live_walk_save(struct live_walk *live, byte_vec *checkpoint, byte_vec *starts);
// Drops all that it holds of threads and processes that have ended, so that their numbers can serve again. The visitor
// does not hear of it.
void live_walk_forget(struct live_walk *live, const index_vec *threads, const index_vec *processes);
// Flags the threads on which a stack that is now suspended last ran. Returns how many stacks there are.
size_t live_walk_find_last_threads(struct live_walk *live, bool *threads);
// The outline has lost some demotions. Of its first n, `new_counts[n]` are left.
void live_walk_renumber_demotions(struct live_walk *live, const uint32_t *new_counts);

// A stack that has open calls, and is a thread's or a runtime's task's.
struct live_stack_view {
	const struct open_call *calls; // outermost first
	size_t count;
	uint32_t thread;                 // that runs it, or last did
	const struct runtime_task *task; // or NULL
};

typedef VEC(struct live_stack_view) live_stack_view_vec;

// They are good until the walk's next event.
live_stack_view_vec live_walk_view_stacks(const struct live_walk *live);
