#include "features/locks/contention.h"

enum {
	// A lock whose release was lost looks held for ever.
	MAX_HELD = 64
};

struct held_lock {
	uint32_t lock, stack, depth;
	bool shared, is_under, counts;
	uint64_t since_ns, since_clock;
};

// One wait for a lock, however many futex calls it takes.
struct lock_wait {
	uint32_t lock; // plus one; 0 while there is no wait
	uint32_t stack, thread;
	uint32_t tag; // the listener's
	struct task task;
	uint64_t start_ns, end_ns;
	uint64_t asleep_since_ns;
	bool asleep; // in a futex call now
	bool slept;  // its task has left its thread
	bool on_channel;
	bool is_under;
	bool chosen; // it passes the filters, but for the window
	bool counts; // and began within that too
};

struct locker {
	VEC(struct held_lock) held;
	struct lock_wait wait;
	struct stack_tally holder; // of the lock that it has just released, if `count`; a wake will have a better stack
	uint64_t last_ns, last_clock, task_id; // at its latest event
};

static void spread_add(struct spread *spread, uint64_t ns)
{
	spread->count++;
	spread->total_ns += ns;
	spread->max_ns = MAX(spread->max_ns, ns);
	histogram_add(&spread->histogram, ns, 1);
}

uint64_t spread_percentile_ns(const struct spread *spread, unsigned percent)
{
	uint64_t value = histogram_value_at(&spread->histogram, MAX((spread->count * percent + 99) / 100, 1));
	return MIN(value, spread->max_ns);
}

bool locks_see_taking(const struct trace *trace, enum lock_kind kind)
{
	return kind <= LOCK_SEMAPHORE && !(trace->start.features & RECORDED_ONLY_WAITS);
}

static void tally(struct locks *locks, struct stack_tally added)
{
	uint64_t key = (uint64_t)added.lock << 34 | (uint64_t)added.role << 32 | added.stack;
	uint32_t index = map_get(&locks->tally_by_key, key);
	if (index == NO_INDEX) {
		map_put(&locks->tally_by_key, key, (uint32_t)locks->tallies.count);
		VEC_PUSH(&locks->tallies, added);
		return;
	}
	struct stack_tally *sum = &locks->tallies.items[index];
	sum->count += added.count;
	sum->ns += added.ns;
	if (added.longest.ns > sum->longest.ns)
		sum->longest = added.longest;
}

// One turn, of the task in hand, that ends now.
static void tally_now(struct locks *locks, const struct event_context *now, struct stack_tally added)
{
	added.count = 1;
	added.longest = (struct lock_turn){now->thread, task_runtime_id(now->task), now->time_ns - added.ns, added.ns};
	tally(locks, added);
}

static bool is_chosen(const struct locks *locks, const struct event_context *now)
{
	return now->thread_matches && (!locks->picks_tasks || (now->current && now->current->shown));
}

static void begin_wait(struct locks *locks, struct lock_wait *wait, uint32_t lock, uint32_t stack,
		       const struct event_context *now, bool counts)
{
	struct lock_totals *totals = &locks->totals.items[lock];
	*wait = (struct lock_wait){
		.lock = lock + 1,
		.stack = stack,
		.start_ns = now->time_ns,
		.end_ns = now->time_ns,
		.task = now->task,
		.thread = now->thread,
		.counts = counts,
		.chosen = is_chosen(locks, now) && now->is_under,
		.is_under = now->is_under,
	};
	if (locks->listener && locks->listener->tag)
		wait->tag = locks->listener->tag(locks->listener, now);
	if (!totals->waiting++)
		totals->wanted_since_ns = now->time_ns;
}

static void tell_listener(struct locks *locks, const struct lock_wait *ended, uint64_t ns)
{
	const struct trace *trace = locks->trace;
	uint32_t lock = ended->lock - 1;
	struct wait wait = {
		.source = &lock_wait_source,
		.task = ended->task,
		.process = trace_process_of(trace, ended->thread),
		.thread = ended->thread,
		.start_ns = ended->start_ns,
		.end_ns = ended->start_ns + ns,
		.duration_ns = ns,
		.queued_ns = UINT64_MAX,
		.cause = trace_lock_is_idle(trace, lock) ? WAIT_IDLE : WAIT_CONTENDED,
		.object = lock,
		.stack = {trace->frames.items, ended->stack},
		.waker = {.tid = NO_INDEX, .time_ns = ended->start_ns + ns},
		.tag = ended->tag,
	};
	if (!locks->listener->hear(locks->listener, &wait))
		locks->visitor.done = true;
}

static void end_wait(struct locks *locks, struct lock_wait *wait)
{
	if (!wait->lock)
		return;
	struct lock_totals *totals = &locks->totals.items[wait->lock - 1];
	uint64_t ns = wait->end_ns - MIN(wait->start_ns, wait->end_ns);
	totals->waiting--;
	// One that began before the window has its part within it.
	if (wait->counts || (wait->chosen && ns)) {
		spread_add(&totals->wait, ns);
		tally(locks, (struct stack_tally){
				     .lock = wait->lock - 1,
				     .role = ROLE_WAITER,
				     .stack = wait->stack,
				     .count = 1,
				     .ns = ns,
				     .longest = {wait->thread, task_runtime_id(wait->task), wait->start_ns, ns},
			     });
		if (locks->listener)
			tell_listener(locks, wait, ns);
	}
	*wait = (struct lock_wait){0};
}

static struct held_lock *find_held(const struct locker *locker, uint32_t lock)
{
	for (size_t i = locker->held.count; i-- > 0;)
		if (locker->held.items[i].lock == lock)
			return &locker->held.items[i];
	return NULL;
}

// Of an EVENT_SYSCALL_END: the stack of a call that began without one, or 0.
static uint32_t late_stack_in(const struct event *event)
{
	return (uint32_t)(event->value >> 32);
}

// What ends a wait or a hold goes with its beginning.
static bool is_under(const struct locker *locker, const struct event_context *now, uint32_t step, uint32_t lock)
{
	const struct held_lock *held = step == LOCK_RELEASED ? find_held(locker, lock) : NULL;
	bool ends_wait =
		now->event->kind == EVENT_SYSCALL_END || (step == LOCK_ACQUIRED && locker->wait.lock == lock + 1);
	if (held)
		return held->is_under;
	if (now->event->kind == EVENT_SYSCALL_END && late_stack_in(now->event))
		return now->is_under;
	return ends_wait && locker->wait.lock ? locker->wait.is_under : now->is_under;
}

static void add_edges(struct locks *locks, const struct locker *locker, struct order_edge edge)
{
	VEC_EACH(held, &locker->held) {
		uint64_t key = edge_key(held->lock, edge.taken);
		uint32_t index = map_get(&locks->edge_by_key, key);
		if (index == NO_INDEX) {
			index = (uint32_t)locks->edges.count;
			map_put(&locks->edge_by_key, key, index);
			VEC_PUSH(&locks->edges, (struct order_edge){
							.held = held->lock,
							.taken = edge.taken,
							.stack = edge.stack,
							.thread = edge.thread,
						});
		}
		locks->edges.items[index].count++;
		locks->edges.items[index].exclusive |= edge.exclusive || !held->shared;
	}
}

static void acquire(struct locks *locks, struct locker *locker, const struct event_context *now, uint32_t lock,
		    uint32_t stack, bool counts)
{
	struct lock_totals *totals = &locks->totals.items[lock];
	struct held_lock *again = find_held(locker, lock);
	uint32_t flags = now->event->detail;
	bool waited = locker->wait.lock == lock + 1;
	bool was_held = (flags & LOCK_STEP_WAS_HELD) && !again;
	stack = waited ? locker->wait.stack : stack;
	totals->acquisitions += counts;
	totals->contended += counts && (waited || was_held);
	if (counts && was_held && !waited)
		tally_now(locks, now, (struct stack_tally){.lock = lock, .role = ROLE_WAITER, .stack = stack});
	if (again)
		again->depth++;
	if (again || trace_locks(locks->trace)->items[lock].kind == LOCK_SEMAPHORE)
		return;
	// One that would have given up cannot deadlock.
	if (counts && !(flags & LOCK_STEP_TRIED))
		add_edges(locks, locker,
			  (struct order_edge){
				  .taken = lock,
				  .stack = stack,
				  .thread = now->thread,
				  .exclusive = !(flags & LOCK_STEP_SHARED),
			  });
	if (locker->held.count == MAX_HELD)
		VEC_REMOVE(&locker->held, 0, 1);
	VEC_PUSH(&locker->held, (struct held_lock){
					.lock = lock,
					.stack = stack,
					.depth = 1,
					.shared = flags & LOCK_STEP_SHARED,
					.is_under = is_under(locker, now, LOCK_ACQUIRED, lock),
					.counts = counts,
					.since_ns = now->time_ns,
					.since_clock = now->clock,
				});
	totals->last_taker = now->thread;
}

static void forget_held(struct locker *locker, struct held_lock *held)
{
	VEC_REMOVE(&locker->held, (size_t)(held - locker->held.items), 1);
}

// It ends at the locker's latest event.
static void count_hold(struct locks *locks, struct locker *locker, const struct held_lock *held)
{
	struct lock_totals *totals = &locks->totals.items[held->lock];
	uint64_t wanted_ns = MIN(MAX(held->since_ns, totals->wanted_since_ns), locker->last_ns);
	spread_add(&totals->hold, clock_span_ns(held->since_clock, locker->last_clock));
	locker->holder = (struct stack_tally){
		.lock = held->lock,
		.role = ROLE_HOLDER,
		.stack = held->stack,
		.count = totals->waiting > 0,
		.ns = totals->waiting ? locker->last_ns - wanted_ns : 0,
		.longest = {(uint32_t)(locker - locks->lockers), locker->task_id, wanted_ns,
			    locker->last_ns - wanted_ns},
	};
}

// The taker's clock is not this thread's, so such a hold keeps the probes' cost.
static void release_for_other(struct locks *locks, const struct event_context *now, uint32_t lock)
{
	struct lock_totals *totals = &locks->totals.items[lock];
	struct locker *taker = &locks->lockers[totals->last_taker];
	struct held_lock *held = find_held(taker, lock);
	if (!held || held->shared)
		return;
	if (held->counts)
		spread_add(&totals->hold, now->time_ns - MIN(held->since_ns, now->time_ns));
	forget_held(taker, held);
}

static void release(struct locks *locks, struct locker *locker, const struct event_context *now, uint32_t lock,
		    bool counts)
{
	struct held_lock *held = find_held(locker, lock);
	if (!held)
		release_for_other(locks, now, lock);
	if (!held || --held->depth)
		return;
	if (counts || held->counts)
		count_hold(locks, locker, held);
	forget_held(locker, held);
}

static void settle_holder(struct locks *locks, struct locker *locker)
{
	if (locker->holder.count)
		tally(locks, locker->holder);
	locker->holder = (struct stack_tally){.lock = NO_INDEX};
}

// Where taking the lock cannot be seen, whoever wakes its waiters has held it.
static void wake(struct locks *locks, struct locker *locker, const struct event_context *now, uint32_t lock,
		 uint32_t stack)
{
	const struct lock_totals *totals = &locks->totals.items[lock];
	enum lock_kind kind = trace_locks(locks->trace)->items[lock].kind;
	uint64_t ns = totals->waiting ? now->time_ns - MIN(totals->wanted_since_ns, now->time_ns) : 0;
	bool implies_holder = kind == LOCK_LIBC || kind == LOCK_GIL || kind == LOCK_TASK_MUTEX ||
			      kind == LOCK_TASK_RWLOCK ||
			      (kind <= LOCK_RWLOCK && !locks_see_taking(locks->trace, kind));
	if (locker->holder.lock == lock)
		locker->holder.stack = stack;
	// A lock that has been waited for wakes once more than it needs to.
	if (!totals->waiting)
		return;
	tally_now(locks, now, (struct stack_tally){.lock = lock, .role = ROLE_WAKER, .stack = stack, .ns = ns});
	if (implies_holder)
		tally_now(locks, now,
			  (struct stack_tally){.lock = lock, .role = ROLE_HOLDER, .stack = stack, .ns = ns});
	locks->totals.items[lock].wanted_since_ns = now->time_ns;
}

// A task's other locks turn to a semaphore only when they must wait, but its runtime takes its own that way every time.
static bool waits_only_if_parked(const struct locks *locks, uint32_t lock)
{
	return trace_locks(locks->trace)->items[lock].kind == LOCK_TASK_SEMAPHORE;
}

// A task's wait goes with it from thread to thread.
static void follow_task(struct locks *locks, const struct event_context *now, uint32_t step, uint32_t lock,
			uint32_t stack, bool counts)
{
	uint64_t key = runtime_task_key(now->process, now->subject->id);
	uint32_t index = map_get(&locks->task_wait_by_key, key);
	bool begins = step == LOCK_TASK_WAITS || step == LOCK_TASK_PARKS;
	if (index == NO_INDEX && !begins)
		return;
	if (index == NO_INDEX) {
		index = (uint32_t)locks->task_waits.count;
		map_put(&locks->task_wait_by_key, key, index);
		VEC_PUSH(&locks->task_waits, (struct lock_wait){0});
	}
	struct lock_wait *wait = &locks->task_waits.items[index];
	if (wait->lock && now->event->kind == EVENT_TASK_LEAVE) {
		struct lock_totals *totals = &locks->totals.items[wait->lock - 1];
		bool is_news = wait->counts && !wait->slept;
		totals->slept += is_news;
		totals->contended += is_news && waits_only_if_parked(locks, wait->lock - 1);
		wait->slept = true;
	} else if (begins && lock != NO_INDEX) {
		end_wait(locks, wait);
		begin_wait(locks, wait, lock, stack, now, counts);
		wait->on_channel = step == LOCK_TASK_PARKS;
		bool is_first = !(now->event->detail & LOCK_STEP_AGAIN);
		locks->totals.items[lock].contended += counts && is_first && !waits_only_if_parked(locks, lock);
	} else if (step == (wait->on_channel ? LOCK_TASK_UNPARKED : LOCK_TASK_WAITED)) {
		if (wait->lock && !wait->slept && waits_only_if_parked(locks, wait->lock - 1))
			wait->counts = wait->chosen = false;
		wait->end_ns = now->time_ns;
		end_wait(locks, wait);
	}
}

// Nothing but the lock, or a time limit, ends a wait for one of these. A signal's handler only runs within it.
static bool waits_for_owner(const struct locks *locks, const struct lock_wait *wait)
{
	if (!wait->lock)
		return false;
	enum lock_kind kind = trace_lock_kind(locks->trace, wait->lock - 1);
	return kind <= LOCK_RWLOCK && locks_see_taking(locks->trace, kind);
}

// Only now can --under tell where the wait was.
static void add_late_stack(struct locks *locks, struct lock_wait *wait, const struct event_context *now, uint32_t stack,
			   bool counts)
{
	wait->stack = stack;
	if (wait->is_under || !now->is_under)
		return;
	wait->is_under = true;
	wait->chosen = is_chosen(locks, now);
	wait->counts = counts;
	locks->totals.items[wait->lock - 1].futex_waits += counts;
}

// A thread that waits for the GIL wakes every few milliseconds, only to ask for it. It goes on until someone lets go.
static bool will_sleep_again(const struct locks *locks, const struct lock_wait *wait)
{
	bool is_for_gil = wait->lock && trace_lock_kind(locks->trace, wait->lock - 1) == LOCK_GIL;
	return is_for_gil && locks->totals.items[wait->lock - 1].wanted_since_ns <= wait->asleep_since_ns;
}

static void follow_syscall(struct locks *locks, struct locker *locker, const struct event_context *now, uint32_t lock,
			   uint32_t stack, bool counts)
{
	struct lock_wait *wait = &locker->wait;
	if (now->event->kind == EVENT_SYSCALL) {
		if (lock == NO_INDEX && waits_for_owner(locks, wait))
			return;
		if (wait->lock != lock + 1)
			end_wait(locks, wait);
		if (lock == NO_INDEX)
			return;
		if (!wait->lock)
			begin_wait(locks, wait, lock, stack, now, counts);
		wait->asleep = true;
		wait->asleep_since_ns = now->time_ns;
		locks->totals.items[lock].futex_waits += counts;
	} else if (wait->asleep) {
		wait->asleep = false;
		wait->end_ns = now->time_ns;
		if (stack)
			add_late_stack(locks, wait, now, stack, counts);
		struct lock_totals *totals = &locks->totals.items[wait->lock - 1];
		totals->slept += counts && now->event->value;
		totals->unchecked += counts && now->event->detail == SYSCALL_UNCHECKED;
		if (!locks_see_taking(locks->trace, trace_lock_kind(locks->trace, wait->lock - 1)) &&
		    !will_sleep_again(locks, wait))
			end_wait(locks, wait);
	}
}

static void follow_lock(struct locks *locks, struct locker *locker, const struct event_context *now, uint32_t lock,
			uint32_t stack, bool counts)
{
	uint32_t step = now->event->detail & LOCK_STEP_MASK;
	if (step == LOCK_WAKES && counts)
		wake(locks, locker, now, lock, stack);
	settle_holder(locks, locker);
	if (step == LOCK_ACQUIRED)
		acquire(locks, locker, now, lock, stack, counts);
	else if (step == LOCK_RELEASED)
		release(locks, locker, now, lock, counts);
	locks->totals.items[lock].failed += step == LOCK_FAILED && counts;
	if (step != LOCK_WAKES && !will_sleep_again(locks, &locker->wait))
		end_wait(locks, &locker->wait);
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct locks *locks = (struct locks *)visitor;
	struct locker *locker = &locks->lockers[now->thread];
	uint32_t kind = now->event->kind;
	uint32_t step = kind == EVENT_LOCK ? now->event->detail & LOCK_STEP_MASK : NO_INDEX;
	uint32_t lock = trace_lock_in(locks->trace, now->event->value);
	uint32_t stack = trace_stack_in(locks->trace, now->event->value);
	bool counts = now->in_window && is_chosen(locks, now) && is_under(locker, now, step, lock);
	locker->last_ns = now->time_ns;
	locker->last_clock = now->clock;
	locker->task_id = task_runtime_id(now->task);
	if (kind == EVENT_SYSCALL || kind == EVENT_SYSCALL_END)
		follow_syscall(locks, locker, now, lock, stack, counts);
	else if (step < LOCK_TASK_WAITS && lock != NO_INDEX)
		follow_lock(locks, locker, now, lock, stack, counts);
	else if (now->subject && (kind == EVENT_TASK_LEAVE || kind == EVENT_LOCK))
		follow_task(locks, now, step, lock, stack, counts);
}

static void finish_holds(struct locks *locks, struct locker *locker)
{
	settle_holder(locks, locker);
	VEC_EACH(held, &locker->held) {
		if (held->counts)
			count_hold(locks, locker, held);
		settle_holder(locks, locker);
	}
}

// A thread that is still waiting for a lock is an edge from every lock that it holds.
static void finish_wait(struct locks *locks, uint32_t thread, edge_vec *stuck)
{
	struct locker *locker = &locks->lockers[thread];
	struct lock_wait *wait = &locker->wait;
	if (wait->asleep || waits_for_owner(locks, wait)) {
		struct lock_totals *totals = &locks->totals.items[wait->lock - 1];
		totals->contended += wait->counts;
		totals->slept += wait->counts && wait->asleep;
		wait->end_ns = locker->last_ns;
		VEC_EACH(held, &locker->held)
			VEC_PUSH(stuck, (struct order_edge){
						.held = held->lock,
						.taken = wait->lock - 1,
						.stack = wait->stack,
						.thread = thread,
						.count = 1,
						.exclusive = true,
					});
	}
	end_wait(locks, wait);
}

static void finish_waits(struct locks *locks)
{
	AUTO_VEC edge_vec stuck = {0};
	AUTO_FREE uint64_t *end_ns = NEW_ARRAY(uint64_t, locks->trace->processes.count);
	// Holds come first, while their waiters are still counted.
	for (uint32_t thread = 0; thread < locks->trace->threads.count; thread++)
		finish_holds(locks, &locks->lockers[thread]);
	for (uint32_t thread = 0; thread < locks->trace->threads.count; thread++) {
		struct locker *locker = &locks->lockers[thread];
		uint64_t *last_ns = &end_ns[locks->trace->threads.items[thread].process];
		*last_ns = MAX(*last_ns, locker->last_ns);
		finish_wait(locks, thread, &stuck);
		VEC_FREE(&locker->held);
	}
	VEC_EACH(wait, &locks->task_waits) {
		wait->end_ns = wait->lock ? end_ns[trace_locks(locks->trace)->items[wait->lock - 1].process] : 0;
		end_wait(locks, wait);
	}
	cycles_find(&stuck, trace_locks(locks->trace)->count, &locks->deadlocks);
}

static int compare_tallies(const void *left, const void *right)
{
	const struct stack_tally *a = left;
	const struct stack_tally *b = right;
	if (a->lock != b->lock)
		return COMPARE(a->lock, b->lock);
	if (a->role != b->role)
		return COMPARE(a->role, b->role);
	if (a->ns != b->ns)
		return COMPARE(b->ns, a->ns);
	if (a->count != b->count)
		return COMPARE(b->count, a->count);
	return COMPARE(a->stack, b->stack);
}

static int compare_totals(const void *left, const void *right)
{
	const struct lock_totals *a = left;
	const struct lock_totals *b = right;
	if (a->wait.total_ns != b->wait.total_ns)
		return COMPARE(b->wait.total_ns, a->wait.total_ns);
	if (a->contended != b->contended)
		return COMPARE(b->contended, a->contended);
	if (a->acquisitions != b->acquisitions)
		return COMPARE(b->acquisitions, a->acquisitions);
	return COMPARE(a->lock, b->lock);
}

static void rank(struct locks *locks)
{
	VEC_SORT(&locks->tallies, compare_tallies);
	for (size_t i = locks->tallies.count; i-- > 0;) {
		locks->totals.items[locks->tallies.items[i].lock].first_tally = i;
		locks->totals.items[locks->tallies.items[i].lock].tally_count++;
	}
	size_t kept = 0;
	VEC_EACH(totals, &locks->totals)
		if (totals->acquisitions || totals->failed || totals->wait.count || totals->hold.count)
			locks->totals.items[kept++] = *totals;
	locks->totals.count = kept;
	VEC_SORT(&locks->totals, compare_totals);
}

static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	struct locks *locks = (struct locks *)visitor;
	locks->summary = *summary;
	finish_waits(locks);
	cycles_find(&locks->edges, trace_locks(locks->trace)->count, &locks->order_cycles);
	rank(locks);
}

struct call_visitor *locks_init(struct locks *locks, const struct trace *trace, const struct filter *filter)
{
	*locks = (struct locks){
		.visitor = {.on_event = on_event, .finish = finish},
		.trace = trace,
		.lockers = NEW_ARRAY(struct locker, trace->threads.count),
		.picks_tasks = filter_picks_tasks(filter),
	};
	for (uint32_t i = 0; i < trace_locks(trace)->count; i++)
		VEC_PUSH(&locks->totals, (struct lock_totals){.lock = i});
	return &locks->visitor;
}

void locks_deinit(struct locks *locks)
{
	VEC_EACH(totals, &locks->totals) {
		histogram_deinit(&totals->wait.histogram);
		histogram_deinit(&totals->hold.histogram);
	}
	VEC_FREE(&locks->totals);
	VEC_FREE(&locks->tallies);
	VEC_FREE(&locks->edges);
	VEC_FREE(&locks->task_waits);
	cycles_deinit(&locks->order_cycles);
	cycles_deinit(&locks->deadlocks);
	map_deinit(&locks->tally_by_key);
	map_deinit(&locks->edge_by_key);
	map_deinit(&locks->task_wait_by_key);
	free(locks->lockers);
}

static bool has_locks(const struct trace *trace)
{
	return trace->start.features & RECORDED_LOCKS;
}

static struct call_visitor *create_source(struct trace *trace, struct filter *filter, struct wait_listener *listener)
{
	struct locks *locks = NEW(struct locks);
	locks_init(locks, trace, filter);
	locks->listener = listener;
	return &locks->visitor;
}

static void destroy_source(struct call_visitor *visitor)
{
	locks_deinit((struct locks *)visitor);
	free(visitor);
}

const struct wait_source lock_wait_source = {
	.level = WAIT_LEVEL_PROGRAM,
	.is_in = has_locks,
	.what = "locks",
	.time_name = "lock_wait",
	.create = create_source,
	.destroy = destroy_source,
	.name_object = lock_name,
};
