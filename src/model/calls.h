// Events become calls. This one reconstruction of stacks serves every reader.
#pragma once

#include "features/values/decoding.h"
#include "model/filter.h"
#include "trace/decoder.h"

enum outcome {
	OUTCOME_RETURNED,
	OUTCOME_ESTIMATED,  // it ended in untraced code, or among lost events, so its end is a guess
	OUTCOME_UNWOUND,    // by an exception, longjmp or cancellation
	OUTCOME_UNFINISHED, // its thread, its process, the recording or the window ended first
	OUTCOME_COUNT,
};

const char *outcome_name(enum outcome outcome);

// NULL for none.
const char *demotion_name(enum demotion demotion);

// What was captured of one call.
struct call_values {
	byte_vec bytes; // the arguments', and then the results'
	uint32_t arguments_size;
	uint8_t argument_words, result_words;
};

// These take NULL too.
struct captured call_arguments(const struct call_values *values);
struct captured call_results(const struct call_values *values);

struct open_call {
	uint32_t function, sp;
	uint32_t tag, depth; // what its children get
	int64_t id;          // from its entry's place in the trace; negative if the walk has not seen that
	uint64_t start_ns;   // on the trace's timeline
	uint64_t start, start_events;
	uint64_t children, children_events, parked_ns, off_cpu_ns;
	uint64_t tail_call_at; // on the stack's clock; 0 unless it has jumped to code whose exit should be seen
	uint8_t within;        // the RULES_OF_PLACE of this call and its callers
	bool shown, inherited, recursive;
	bool spans_loss, has_values;
	uint16_t early_us; // by how much it began before the window, or UINT16_MAX if more
};

struct call {
	uint32_t function, thread;
	uint32_t stack; // a thread's own, a goroutine's or a coroutine's
	uint32_t depth;
	uint32_t tag;   // the caller's on entry; afterwards what `enter` returned
	bool inherited; // a forked child is inside it, but did not make it
	bool recursive; // it is inside another call of the same function
	uint8_t outcome;
	uint64_t time_ns; // when it began, or ended, on the trace's timeline
	uint64_t task_id; // or 0
	// The rest are known at its end. Time that its goroutine or coroutine spent parked is in the duration, but not
	// in self.
	uint64_t duration_ns, self_ns, parked_ns;
	uint64_t off_cpu_ns;          // part of the duration, and apart from what was parked
	uint64_t events, self_events; // whose cost was taken out
	// These are good only during the callback.
	const struct call_values *values;          // NULL unless it has some, and the visitor wants them
	const struct open_call *frame, *outermost; // on its stack
	int64_t id;                                // its frame's, which stays good
};

// A live one.
struct goroutine {
	uint64_t id;
	uint32_t process;
	uint32_t function, creator; // NO_INDEX if unknown
	byte_vec labels;            // a key and a value, each with a NUL after it, and so on
	bool from_c;                // it serves the callbacks of a thread that C started
	bool shown;
	uint8_t state; // its last enum task_state, with the text of its reason for waiting or NO_INDEX
	uint32_t reason;
	uint32_t thread;     // NO_INDEX while it is parked
	struct stack *stack; // NULL unless it is
};

static inline uint64_t goroutine_key(uint32_t process, uint64_t id)
{
	return (uint64_t)process << 44 ^ id;
}

static inline struct cursor goroutine_labels(const struct goroutine *goroutine)
{
	return cursor_over(goroutine->labels.items, goroutine->labels.count);
}

// An event of Go's runtime, a lock, the scheduler or a static probe, or a thread's end, just after it took effect.
// These come in order of time.
struct event_context {
	const struct event *event;
	uint32_t thread, process;
	bool thread_matches, in_window;
	uint64_t time_ns;                          // kept within the window
	uint64_t clock;                            // the thread's, without the probes' cost
	const struct goroutine *current, *subject; // what the thread runs, and what the event is about; or NULL
	bool shown;                                // the thread and its goroutine pass the filters
	uint32_t tag;                              // of the innermost call
	uint64_t off_cpu_ns;                       // that has just ended
	const struct stack *stack;
	bool in_place; // within the traced functions that either --under names, the recorder's or the reader's
	bool is_under; // within those that the reader's names, by the traced calls or by its own stack
};

// A clock counts in fractions of a nanosecond, because a probe's cost is no whole number of them.
#define CLOCK_SHIFT 8

static inline uint64_t clock_span_ns(uint64_t from, uint64_t to)
{
	return (to - MIN(from, to)) >> CLOCK_SHIFT;
}

struct call_visitor;
struct walk;
struct thread_state;

typedef uint32_t enter_callback(struct call_visitor *visitor, const struct call *call);
typedef void leave_callback(struct call_visitor *visitor, const struct call *call);

// Every callback is optional. A root's `tag` is NO_INDEX.
struct call_visitor {
	enter_callback *enter;
	leave_callback *leave;
	void (*lost)(struct call_visitor *visitor, uint32_t thread, uint64_t time_ns, uint64_t events);
	bool in_time_order; // across threads too, which is slower
	bool wants_values;
	// If not 0, it cares only for calls that begin from and until then, so the walk may leave others out.
	uint64_t starts_from_ns, starts_to_ns;
	bool wants_beginnings; // the ids and arguments of calls that began before the window, which no checkpoint has
	bool done;             // a callback may set this to stop early
	// step_ordinary() with the two callbacks compiled into it, where speed matters.
	void (*run_ordinary)(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk,
			     struct event_run *run);
	void (*sight)(struct call_visitor *visitor, const struct event_context *sighting);
	// First of all, for each goroutine that was there before the recording. One may come twice.
	void (*meet)(struct call_visitor *visitor, const struct goroutine *goroutine, const struct trace_task *known);
	// For an EVENT_COUNT or EVENT_TOTALS that passes the filters.
	void (*totals)(struct call_visitor *visitor, uint32_t thread, const struct event *event);
	// With both, a trace may be read on all cores, and `enter` may see an open call again. The first returns an
	// empty visitor of the same kind. The second destroys that, after adding its results unless `ids` is NULL.
	// For the part, the call with the id `ids[n]` had -1 - n.
	struct call_visitor *(*split)(const struct call_visitor *visitor);
	void (*merge)(struct call_visitor *visitor, struct call_visitor *part, const int64_t *ids);

	size_t position;    // in its chunk, of the event in hand. Only for a visitor with `enter`
	const char *excess; // a limit that has been passed, which ends the walk; or NULL
};

struct walk_summary {
	uint64_t events, calls, lost_events, duration_ns;
	uint64_t unplaced_calls; // known only as totals, which the visitor or the filters could not use
	uint64_t cut_calls;      // that pass the filters, and began before the snapshot
	bool stopped_early;      // so those two may be too low
	bool complete;
};

// Damage ends the walk early, and is noted in the trace.
struct walk_summary calls_walk(struct trace *trace, struct filter *filter, struct call_visitor *visitor);
// What the trace's end says, which is all but the counts.
struct walk_summary calls_summary_of_end(const struct trace *trace);
// How far from the truth a time may be, when it spans this many events.
uint64_t calls_error_ns(const struct trace *trace, const struct filter *filter, uint64_t events);
