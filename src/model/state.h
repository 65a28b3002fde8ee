// The state of a walk. Each of the files that handle events works on this, and uses only those before it: frames.c
// opens and closes calls, tasks.c and switches.c move threads between stacks, events.c sends each event to one of
// them, and chunks.c feeds that in order.
#pragma once

#include "model/lookahead.h"
#include "model/rules.h"
#include "model/stack.h"
#include "model/visitor.h"

// From a checkpoint, a walk knows when a thread's last event was only once it meets the next. Nor does a part know when
// a call made its tail call.
#define BEFORE_PART UINT64_MAX

struct thread_state {
	struct stack *stack; // NULL before its first event and after its end
	uint32_t index;
	bool matches; // the filter on threads
	bool shown;   // and that on tasks too

	uint64_t task_id;              // of the runtime's task that it runs, or 0
	struct runtime_task *task;     // or NULL
	struct stack *scheduler_stack; // set aside meanwhile

	uint64_t last_ns;
	uint64_t born_ns;                 // the time of its first event; 0 if that was before the walk began
	uint64_t early_ns, early_debt;    // as `last_ns` and `debt`, before the window
	uint64_t first_ns;                // in a part, what `last_ns` was before its first event
	uint64_t sampled_ns;              // the time of its latest sample, which lets no time pass
	uint64_t debt;                    // cost that has not fitted into the latest intervals
	uint64_t clock_base, events_base; // the thread's totals, less its stack's

	uint64_t off_cpu_ns; // before the event in hand
	bool in_syscall;
	uint64_t old_sp;    // from EVENT_SUSPEND; 0 if unknown
	uint32_t first_run; // plus one, while chunks.c links a round
};

// Suspended coroutines, and the copies of stacks that wait for a forked child. switches.c keeps these.
struct parked_stacks {
	VEC(struct stack *) stacks;
	struct map index_by_key;
	uint64_t spawns, copied_calls;
};

// For each process and function, the trace's demotions and promotions, from the latest back. demotions.c keeps this.
struct demotion_index {
	struct map latest_by_key;
	index_vec earlier; // for each of the trace's, as far as they have been needed
};

// Room for the sample in hand. graft.c keeps this.
struct graft_room {
	index_vec frames, shown, involved;
	address_vec marks; // for each function, the number of the last sample that involved it
	uint64_t steps;    // over all samples
};

struct walk {
	struct trace *trace;
	struct call_visitor *visitor;
	struct rules rules;
	uint64_t from_ns, to_ns; // the window
	uint64_t cost;           // of one event, in clock units
	bool is_part;            // see parts.h

	struct thread_state *threads;
	uint32_t thread_count;
	struct stack_pool stacks;
	struct parked_stacks parked;
	struct task_table tasks;
	address_vec process_end_ns;
	struct demotion_index demotions;
	struct graft_room graft;
	struct lookahead lookahead;

	uint64_t event_ns;      // the time of the event in hand, not kept within the window
	int64_t first_id;       // of a call that began with the first event of the chunk in hand
	int64_t last_unseen_id; // of a call from a checkpoint
	uint64_t checkpoint_ns; // the time of that
	bool past_window;       // some event has been
	uint32_t rounds_past_window;
	bool reads_on; // to its last chunk all the same, for the ends of stalls
	struct walk_summary summary;
};

static inline void walk_give_up(struct walk *walk, const char *excess)
{
	walk->visitor->excess = excess;
	walk->visitor->done = true;
}

// As stack_reserve(), and a failure ends the walk.
static inline bool walk_reserve_calls(struct walk *walk, struct stack *stack, size_t count)
{
	if (count <= stack->calls.capacity || stack_reserve(&walk->stacks, stack, count))
		return true;
	walk_give_up(walk, "it has more calls open at once than weft can hold");
	return false;
}

static inline bool walk_has_time(const struct walk *walk, uint64_t time_ns)
{
	return time_ns >= walk->from_ns && time_ns <= walk->to_ns;
}

struct placed_stack {
	enum {
		PLACE_THREAD,
		PLACE_SCHEDULER,
		PLACE_TASK,
		PLACE_PARKED,
	} place;
	uint64_t key;
	struct stack *stack;
};

typedef VEC(struct placed_stack) placed_stack_vec;
