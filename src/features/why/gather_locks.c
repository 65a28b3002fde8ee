#include "features/why/gather_locks.h"

#include "features/locks/records.h"
#include "features/why/gather_calls.h"

enum {
	// A lock whose release was lost looks held for ever.
	MOST_SHARED_HOLDS = 16
};

// Returns TIME_UNKNOWN unless the thread had it with others.
static uint64_t end_shared_hold(struct progress *progress, uint32_t lock)
{
	VEC_EACH(hold, &progress->holds) {
		if (hold->lock != lock)
			continue;
		uint64_t since_ns = hold->since_ns;
		*hold = VEC_POP(&progress->holds);
		return since_ns;
	}
	return TIME_UNKNOWN;
}

static void add_handoff(struct gatherer *gatherer, uint32_t lock, struct handoff handoff, bool only_wakes)
{
	handoff_vec *handoffs = &gatherer->history->handoffs.items[lock];
	struct handoff *last = handoffs->count ? &VEC_LAST(handoffs) : NULL;
	handoff.stack = gatherer_adopt(gatherer, handoff.stack);
	// The wake that follows a release has the better stack.
	if (only_wakes && last && last->actor == handoff.actor && !last->stack) {
		last->stack = handoff.stack;
		last->time_ns = MAX(last->time_ns, handoff.time_ns);
		return;
	}
	handoff.time_ns = MAX(handoff.time_ns, last ? last->time_ns : 0);
	if (gatherer_keeps(gatherer, handoff.time_ns, handoff.time_ns))
		VEC_PUSH(handoffs, handoff);
}

static void follow_holder(struct gatherer *gatherer, const struct event_context *now, uint32_t actor, uint32_t lock)
{
	struct progress *progress = gatherer_progress(gatherer, now->thread);
	uint32_t step = now->event->detail & LOCK_STEP_MASK;
	struct handoff handoff = {.time_ns = now->time_ns, .since_ns = TIME_UNKNOWN, .actor = actor};
	if (step == LOCK_ACQUIRED) {
		gatherer->locks[lock].owner_plus_one = actor + 1;
		if ((now->event->detail & LOCK_STEP_SHARED) && progress->holds.count < MOST_SHARED_HOLDS)
			VEC_PUSH(&progress->holds, (struct shared_hold){lock, now->time_ns});
	} else if (step == LOCK_RELEASED) {
		gatherer->locks[lock].owner_plus_one = 0;
		handoff.since_ns = end_shared_hold(progress, lock);
		if (gatherer->locks[lock].waiters)
			add_handoff(gatherer, lock, handoff, false);
	} else if (step == LOCK_WAKES) {
		handoff.stack = trace_stack_in(gatherer->history->trace, now->event->value);
		add_handoff(gatherer, lock, handoff, true);
	}
}

void gather_lock_step(struct gatherer *gatherer, const struct event_context *now, uint32_t actor)
{
	const struct trace *trace = gatherer->history->trace;
	uint32_t step = now->event->detail & LOCK_STEP_MASK;
	uint32_t lock = trace_lock_in(trace, now->event->value);
	struct progress *progress = gatherer_progress(gatherer, actor);
	if (step == LOCK_TASK_WAITS || step == LOCK_TASK_PARKS) {
		progress->park_stack = trace_stack_in(trace, now->event->value);
		progress->park_lock = lock == NO_INDEX ? progress->park_lock : lock + 1;
	} else if (step == LOCK_TASK_WAITED || step == LOCK_TASK_UNPARKED) {
		progress->park_stack = progress->park_lock = 0;
	} else if (lock != NO_INDEX) {
		follow_holder(gatherer, now, actor, lock);
	}
	// A futex's wake is a system call too.
	if (step == LOCK_WAKES)
		gather_call_start(gatherer, now, NO_INDEX);
}

// A holder that has had no event in a snapshot's window is known only by its record.
void gather_holder(struct gatherer *gatherer, const struct event *event)
{
	const struct trace *trace = gatherer->history->trace;
	uint32_t holder = map_get(&gatherer->thread_by_tid, event->value);
	for (uint32_t i = 0; holder == NO_INDEX && i < trace->threads.count; i++)
		holder = trace->threads.items[i].tid == event->value ? i : NO_INDEX;
	if (event->detail < gatherer->history->handoffs.count)
		gatherer->locks[event->detail].owner_plus_one = holder + 1;
}

// Whoever still has a lock is taken to let it go when time ends.
void gather_last_holders(struct gatherer *gatherer)
{
	for (uint32_t lock = 0; lock < gatherer->history->handoffs.count; lock++) {
		const struct lock_progress *progress = &gatherer->locks[lock];
		struct handoff last = {TIME_UNKNOWN, TIME_UNKNOWN, .actor = progress->owner_plus_one - 1};
		if (progress->owner_plus_one)
			VEC_PUSH(&gatherer->history->handoffs.items[lock], last);
	}
}
