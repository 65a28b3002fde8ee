// A visitor is what a reader hands to a walk over a trace, to be told of its calls and its other events.
#pragma once

#include "model/call.h"
#include "model/cpu_sample.h"
#include "model/task_table.h"
#include "trace/decoder.h"

// An event, and how things stand just after it has taken effect. It is good only during the callback.
struct event_context {
	const struct event *event;
	uint32_t thread, process;
	struct task task;    // what the thread runs
	uint64_t time_ns;    // kept within the window
	uint64_t clock;      // the thread's
	uint64_t off_cpu_ns; // that has just ended
	uint64_t born_ns;    // the time of the thread's first event; 0 if that was before a snapshot

	const struct open_call *calls; // those of the thread's stack, outermost first
	size_t call_count;
	uint32_t stack;

	const struct runtime_task *current; // `task`, if that is a runtime's; or NULL
	const struct runtime_task *subject; // the same, unless an EVENT_TASK_ event is about another
	const struct task_table *tasks;

	// How it fares with the filters.
	bool in_window, thread_matches;
	bool shown;    // the thread and its task pass
	bool in_place; // within the traced functions that either --under names, the recorder's or the reader's
	bool is_under; // within those that the reader's names, by the traced calls or by the event's own stack
};

struct walk_summary {
	uint64_t events, calls, lost_events, duration_ns;
	uint64_t samples;        // among those events
	uint64_t unplaced_calls; // known only as totals, which the visitor or the filters could not use
	uint64_t cut_calls;      // that pass the filters, and began before the snapshot
	bool stopped_early;      // so those two may be too low
	bool complete;
};

struct call_visitor;
struct walk;
struct thread_state;

typedef uint32_t enter_callback(struct call_visitor *visitor, const struct call *call);
typedef void leave_callback(struct call_visitor *visitor, const struct call *call);

// Every callback is optional.
struct call_visitor {
	// The first returns a tag, which comes back with the call's end and with its callees. An outermost call gets
	// NO_INDEX. Without `enter`, calls have neither tags nor depths.
	enter_callback *enter;
	leave_callback *leave;
	void (*lost)(struct call_visitor *visitor, uint32_t thread, uint64_t time_ns, uint64_t events);
	// For an EVENT_COUNT or EVENT_TOTALS that passes the filters.
	void (*totals)(struct call_visitor *visitor, uint32_t thread, const struct event *event);
	// For a sample that passes the filters. These come in order of time.
	void (*sample)(struct call_visitor *visitor, const struct cpu_sample *sample);
	// For a thread's end, the events of tasks and of the scheduler, and every kind that the model does not know.
	// These come in order of time, from the start of the trace to its end, whatever the filters.
	void (*on_event)(struct call_visitor *visitor, const struct event_context *now);
	// For an EVENT_SPAWN, and for the EVENT_BORN that has the same value, whatever the filters.
	void (*spawn)(struct call_visitor *visitor, uint32_t thread, const struct event *event);
	// First of all, for each task that was there before the recording. One may come twice.
	void (*meet)(struct call_visitor *visitor, const struct runtime_task *task, const struct trace_task *known);
	// Last of all, when every call has ended. A live walk never gets there.
	void (*finish)(struct call_visitor *visitor, const struct walk_summary *summary);

	// Before the walk's first chunk, and each that follows a checkpoint. The walk can then be saved, unless it is a
	// part. Afterwards, and after each `merge`, the open calls' tags are dropped and `enter` sees those calls
	// again.
	void (*begin_stretch)(struct call_visitor *visitor, const struct walk *walk, size_t chunk);

	// step_ordinary() with `enter` and `leave` compiled into it, where speed matters.
	void (*run_ordinary)(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			     struct event_run *run);
	// With both, a trace may be read on all cores, and `enter` may see an open call again. The first returns an
	// empty visitor of the same kind. The second destroys that, after adding its results unless `ids` is NULL.
	// For the part, the call with the id `ids[n]` had -1 - n.
	struct call_visitor *(*split)(const struct call_visitor *visitor);
	void (*merge)(struct call_visitor *visitor, struct call_visitor *part, const int64_t *ids);

	bool in_time_order; // calls too, across threads, which is slower
	bool ignores_calls; // so the walk leaves them out of the stacks, which is much faster. Not with a window
	bool wants_payloads;
	bool wants_beginnings; // the ids and payloads of calls that began before the window, which no checkpoint has
	// If not 0, it cares only for calls that begin from and until then, so the walk may leave others out.
	uint64_t starts_from_ns, starts_to_ns;

	size_t position;    // in its chunk, of the event in hand. Only for a visitor with `enter`
	bool done;          // a callback may set this to stop the walk early
	const char *excess; // or this, to a limit that has been passed, which counts as damage
};
