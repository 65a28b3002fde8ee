// The state of a walk over calls: calls.c sets it up, rounds.c feeds it events in order, frames.c keeps each stack, and
// switches.c and scheduler.c move threads between stacks.
#pragma once

#include "base/map.h"
#include "model/calls.h"
#include "model/lookahead.h"
#include "trace/decoder.h"

// A few bytes of a trace can stand for millions of events, so what they can make a reader hold and copy is limited.
#define MAX_OPEN_CALLS (1 << 24)
#define MAX_GOROUTINES (1 << 22)
#define INHERITED_CALLS_AT_FIRST (1 << 25)
#define INHERITED_CALLS_PER_SPAWN 256

// Where a new stack's clock stands: less than a nanosecond, and not 0.
#define CLOCK_START 1

enum function_rule {
	RULE_SHOWN = 1,
	RULE_UNDER = 2,  // by the reader's option
	RULE_ROOT = 4,   // by the recorder's
	RULE_TRACED = 8, // known only of functions with RULE_UNDER that a sighting was in
	RULES_OF_PLACE = RULE_UNDER | RULE_ROOT,
};

struct stack {
	VEC(struct open_call) calls;
	VEC(struct call_values) values; // at the same index as each call that has some
	uint32_t *own_counts;           // a deep stack's `open_counts`, or NULL
	size_t own_room;
	uint32_t demotions_seen;
	uint64_t now, events; // without the probes' cost
	uint32_t id;
	bool announced; // the visitor has been told of the open calls
	// Calls below the floor are on other memory than the thread is using, so stack pointers say nothing about them.
	uint32_t floor;
	enum {
		FLOOR_NONE,
		FLOOR_SIGNAL,
		FLOOR_SWITCHING,
		FLOOR_FOREVER
	} floor_kind;
	uint32_t signal_top, signal_size;
	// While it is suspended:
	uint64_t key, sp, left_ns, left_clock, left_events, left_goroutine_id;
	uint32_t left_thread;

	struct carry *carry; // NULL unless a part began with it
	uint32_t carried;    // its calls that have been open since then
};

struct thread_state {
	struct stack *stack;
	uint32_t index;
	uint32_t first_run; // plus one, while a round is being linked
	bool matches;       // the filter on threads
	bool shown;         // and that on goroutines too
	uint64_t task_id;
	struct goroutine *goroutine;   // or NULL
	struct stack *scheduler_stack; // set aside meanwhile
	uint64_t last_ns;
	uint64_t early_ns;                // the time of its latest event before the window
	uint64_t debt;                    // cost that has not fitted into the latest intervals
	uint64_t clock_base, events_base; // the thread's totals, less its stack's
	uint64_t off_cpu_ns;              // before the event in hand
	bool in_syscall;
	uint64_t old_sp;   // from EVENT_SUSPEND; 0 if unknown
	uint64_t first_ns; // in a part, what `last_ns` was before its first event
};

// From a checkpoint, a walk knows when a thread's last event was only once it meets the next. Nor does a part know when
// a call made its tail call.
#define BEFORE_PART UINT64_MAX

typedef VEC(struct stack *) stack_vec;

struct walk {
	struct trace *trace;
	struct call_visitor *visitor;
	uint64_t from_ns, to_ns;
	uint64_t event_ns; // the time of the event that frames_handle() had last, not kept within those
	uint64_t cost;     // of one event, in clock units
	bool raw;
	bool is_part;         // see parts.h
	uint8_t needed_place; // the RULES_OF_PLACE that a call must be within
	bool past_window;     // some event has been
	uint32_t rounds_past_window, thread_count, demotions_known;
	size_t function_room, roots_known;
	struct map demotion_by_key; // the first, by process and function
	uint8_t *rules;
	uint32_t *open_counts;   // for each function, on `counted`
	uint32_t *shared_counts; // serves as that for the stacks without their own
	struct stack *counted;
	size_t reserved_calls; // on all stacks
	uint64_t spawns, inherited_calls;

	struct thread_state *threads;
	uint32_t stack_count;
	int64_t first_id, last_unseen_id; // the first is for the chunk in hand
	struct map parked_by_key;         // suspended coroutines, and copies made for children
	stack_vec parked;
	struct filter *filter;
	bool *wanted_starts;
	uint32_t *under_by_stack; // the innermost function with RULE_UNDER, or NO_INDEX; NULL without --under
	VEC(struct goroutine *) goroutines;
	struct map goroutine_by_key;
	address_vec process_end_ns;
	struct lookahead lookahead;
	struct walk_summary summary;
};

static inline void walk_give_up(struct walk *walk, const char *excess)
{
	walk->visitor->excess = excess;
	walk->visitor->done = true;
}

void walk_init(struct walk *walk, struct trace *trace, struct filter *filter, struct call_visitor *visitor);
// Catches up with a trace that has gained functions, threads or processes.
void walk_grow(struct walk *walk);
// Returns false if the chunk turns out to be malformed.
bool walk_chunk(struct walk *walk, struct event_chunk *chunk);
// Takes the trace's chunks from `first` up to `end`. Returns false if it has met damage or a limit.
bool walk_chunks(struct walk *walk, size_t first, size_t end, bool read_ahead);
// Ends every call without the visitor's hearing of it, and frees the walk.
void walk_discard(struct walk *walk);

struct placed_stack {
	enum {
		PLACE_THREAD,
		PLACE_SCHEDULER,
		PLACE_GOROUTINE,
		PLACE_PARKED,
	} place;
	uint64_t key;
	struct stack *stack;
};

typedef VEC(struct placed_stack) placed_stack_vec;

placed_stack_vec walk_list_stacks(const struct walk *walk);

// `starts` gets when each open call began, unless it is NULL.
void checkpoint_save(const struct walk *walk, byte_vec *out, byte_vec *starts);
// Starts a walk that has had no event from a checkpoint of its trace. Returns false if that is damaged.
bool checkpoint_load(struct walk *walk, const struct checkpoint_place *place);
// Drops the fractions of time that a checkpoint does not hold, so that what follows reads the same from any start.
void checkpoint_pass(struct walk *walk);

// Ends, by estimate, the thread's calls of functions that have been demoted by this time.
void demotions_apply(struct walk *walk, struct thread_state *thread, uint64_t time_ns);
// As of then.
bool demotions_include(struct walk *walk, const struct thread_state *thread, uint32_t function);

struct stack *stack_create(struct walk *walk);
void stack_destroy(struct walk *walk, struct stack *stack);
// Makes room for this many open calls, or ends the walk and returns false.
bool stack_reserve(struct walk *walk, struct stack *stack, size_t count);
// Must come before calls are opened or closed on the stack.
void stack_focus(struct walk *walk, struct stack *stack);
// Tells the visitor of calls that began before it was looking.
void stack_announce(struct walk *walk, struct thread_state *thread);
// Closes calls until `count` are left.
void stack_close_to(struct walk *walk, struct thread_state *thread, size_t count, enum outcome outcome);
// Closes the calls whose frames lie below `sp`.
void stack_unwind(struct walk *walk, struct thread_state *thread, uint32_t sp, bool by_jump);

// Handles the run's events while they need no other thread to catch up. Stops with `*held` set at one that does.
bool frames_run(struct walk *walk, struct thread_state *thread, const struct event_chunk *chunk, struct event_run *run,
		uint64_t limit_ns, struct event *held);
void frames_handle(struct walk *walk, struct thread_state *thread, const struct event *event);

// Closes a suspended stack's calls, as of when it was last seen, and destroys it. Takes NULL too.
void stack_abandon(struct walk *walk, struct stack *stack, enum outcome outcome);
// Time away belongs to the open calls' durations, but is not their own work.
void stack_add_absence(struct stack *stack, uint64_t clock, uint64_t events);

// A thread's totals as it changes stacks.
struct moment {
	uint32_t thread;
	uint64_t clock, events, time_ns;
};

void stack_resume(struct stack *stack, struct moment moment);
// Moves the thread to a suspended stack or, given NULL, a new one. Returns the one that it has left.
struct stack *thread_swap_stack(struct walk *walk, struct thread_state *thread, struct stack *next);
void switches_handle(struct walk *walk, struct thread_state *thread, const struct event *event);
// A goroutine's stack ends at 0. A call far above that is on a system stack, to which the race detector switches
// unseen.
void switches_check_entry(struct thread_state *thread, uint32_t sp);
void switches_park(struct walk *walk, struct stack *stack, uint64_t key);
// Abandons the suspended stacks of the flagged processes, and the copies made long ago for children that never came.
void switches_forget(struct walk *walk, const bool *processes);
// Closes what is open on stacks that were never resumed.
void switches_finish(struct walk *walk);

// For a goroutine that was there before the walk began.
struct goroutine *scheduler_meet(struct walk *walk, const struct trace_task *known);
// The thread was running it then.
void scheduler_resume(struct walk *walk, struct thread_state *thread, uint64_t task_id);
void scheduler_handle(struct walk *walk, struct thread_state *thread, const struct event *event);
// Drops the goroutines of the flagged processes.
void scheduler_forget(struct walk *walk, const bool *processes);
void scheduler_finish(struct walk *walk);
