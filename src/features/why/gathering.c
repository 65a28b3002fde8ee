#include "features/why/gathering.h"

#include "base/units.h"
#include "features/go/format.h"
#include "features/locks/records.h"
#include "features/sched/format.h"
#include "features/sched/sleeps.h"

enum {
	// Of spells, transfers and handoffs together. They take up to 4 GB.
	MOST_ITEMS = 40 * 1000 * 1000,
	// A lock whose release was lost looks held for ever.
	MOST_SHARED_HOLDS = 16,
	// A shorter one is within the noise of a system call.
	NOTABLE_STALL_NS = 50 * 1000,
};

struct shared_hold {
	uint32_t lock;
	uint64_t since_ns;
};

// What must be remembered of an actor from one event to the next.
struct progress {
	// Of a thread:
	uint64_t call_start_ns; // of its latest system call
	uint32_t call_stack;    // one of the trace's
	uint32_t awaited_lock;  // plus one
	size_t first_in_call;   // the first of its spells since then
	size_t first_unlinked;  // and the first that has no transfer
	uint64_t on_core_since_ns;
	uint32_t core_plus_one;
	VEC(struct shared_hold) holds;
	// Of a runtime's task:
	uint32_t thread;                 // plus one
	uint32_t park_stack, park_lock;  // the second is plus one
	uint64_t assist_start_ns;        // or 0
	uint32_t last_transfer_plus_one; // of either
};

struct lock_progress {
	uint32_t waiters;
	uint32_t owner_plus_one;
};

struct gathering {
	struct call_visitor visitor;
	struct wait_listener listener;
	struct wait_feed feed;
	struct history *history;
	uint64_t from_ns, to_ns;
	uint64_t item_count;
	VEC(struct progress) progress;
	struct lock_progress *locks;
	struct world_stop *stops; // each process's, while `start_ns` is not 0
	struct map thread_by_tid, channel_by_key, spawn_by_ticket;
	tenure_vec spawns;
};

static struct actor *actor_at(const struct gathering *gathering, uint32_t actor)
{
	return &gathering->history->actors.items[actor];
}

// Adding an actor moves what this and the one above return.
static struct progress *progress_of(struct gathering *gathering, uint32_t actor)
{
	VEC_EXTEND_TO(&gathering->progress, gathering->history->actors.count);
	return &gathering->progress.items[actor];
}

static uint32_t actor_of_task(struct gathering *gathering, uint32_t process, uint64_t id)
{
	return history_actor(gathering->history, process, (struct task){TASK_KIND_RUNTIME, id});
}

static uint32_t adopt(struct gathering *gathering, uint32_t stack)
{
	struct history *history = gathering->history;
	return stack_table_adopt(&history->stacks, (struct wait_stack){history->trace->frames.items, stack});
}

static bool keeps(struct gathering *gathering, uint64_t start_ns, uint64_t end_ns)
{
	if (end_ns < gathering->from_ns || start_ns > gathering->to_ns)
		return false;
	gathering->visitor.done = ++gathering->item_count > MOST_ITEMS;
	return true;
}

// Clocks disagree a little, and a search needs order.
static void add_tenure(tenure_vec *tenures, struct tenure tenure)
{
	if (tenures->count)
		tenure.start_ns = MAX(tenure.start_ns, VEC_LAST(tenures).end_ns);
	if (tenure.start_ns < tenure.end_ns)
		VEC_PUSH(tenures, tenure);
}

static void add_spell(struct gathering *gathering, uint32_t index, struct spell spell)
{
	struct actor *actor = actor_at(gathering, index);
	if (actor->spells.count)
		spell.start_ns = MAX(spell.start_ns, VEC_LAST(&actor->spells).end_ns);
	if (spell.start_ns < spell.end_ns && keeps(gathering, spell.start_ns, spell.end_ns))
		VEC_PUSH(&actor->spells, spell);
}

static struct spell plain_spell(enum spell_kind kind, uint64_t start_ns, uint64_t end_ns)
{
	return (struct spell){
		.kind = kind,
		.start_ns = start_ns,
		.end_ns = end_ns,
		.woken_ns = TIME_UNKNOWN,
		.lock = NO_INDEX,
		.other = NO_INDEX,
		.transfer = NO_INDEX,
	};
}

static void leave_core(struct gathering *gathering, uint32_t thread, uint32_t core_plus_one, uint64_t time_ns)
{
	struct history *history = gathering->history;
	uint64_t since_ns = MAX(progress_of(gathering, thread)->on_core_since_ns, actor_at(gathering, thread)->born_ns);
	if (!core_plus_one || time_ns < gathering->from_ns || since_ns > gathering->to_ns)
		return;
	VEC_EXTEND_TO(&history->cores, (size_t)core_plus_one + 1);
	VEC_PUSH(&history->cores.items[core_plus_one], (struct tenure){since_ns, time_ns, thread});
}

static void hear_thread(struct gathering *gathering, const struct wait *wait)
{
	struct stack_table *stacks = &gathering->history->stacks;
	struct spell spell = plain_spell(wait->cause == WAIT_PREEMPTED ? SPELL_PREEMPTED : SPELL_ASLEEP, wait->start_ns,
					 wait->end_ns);
	if (wait->queued_ns != UINT64_MAX)
		spell.woken_ns = wait->waker.time_ns;
	spell.signalled_ns = wait->waker.time_ns;
	spell.reason = wait->reason;
	spell.waker_name = wait->waker.name;
	// Outside a system call nothing was unwound, and this walk does not know the traced calls.
	spell.stack = wait->reason ? stack_table_adopt(stacks, wait->stack) : 0;
	spell.waker_stack = stack_table_adopt(stacks, wait->waker.stack);
	spell.lock = wait->object;
	spell.other = map_get(&gathering->thread_by_tid, wait->waker.tid);
	// One that is preempted stays in that core's queue, until another core has nothing better to do.
	const struct queueing *queueing = &wait->queueing;
	spell.core_plus_one =
		(uint16_t)(spell.kind == SPELL_PREEMPTED ? queueing->left_core_plus_one : queueing->core_plus_one);
	spell.rival_name = spell.core_plus_one == queueing->core_plus_one ? queueing->rival : NULL;
	spell.is_fault = wait->cause == WAIT_FAULT;
	spell.is_throttled = wait->queueing.is_throttled;
	spell.by_interrupt = !wait->waker.tid;
	add_spell(gathering, wait->thread, spell);

	leave_core(gathering, wait->thread, wait->queueing.left_core_plus_one, wait->start_ns);
	struct progress *progress = progress_of(gathering, wait->thread);
	progress->on_core_since_ns = wait->end_ns;
	progress->core_plus_one = wait->queueing.core_plus_one;
}

// `reason` is NULL unless the runtime says that it is in a system call.
static void add_run(struct gathering *gathering, uint32_t actor, uint64_t start_ns, uint64_t end_ns, const char *reason)
{
	struct spell spell = plain_spell(SPELL_ON_THREAD, start_ns, end_ns);
	spell.other = progress_of(gathering, actor)->thread - 1;
	spell.reason = reason;
	add_spell(gathering, actor, spell);
	if (spell.other == NO_INDEX || end_ns < gathering->from_ns || start_ns > gathering->to_ns)
		return;
	tenure_vec *tenants = &actor_at(gathering, spell.other)->tenants;
	if (tenants->count && VEC_LAST(tenants).actor == actor && VEC_LAST(tenants).end_ns == start_ns)
		VEC_LAST(tenants).end_ns = end_ns;
	else
		add_tenure(tenants, (struct tenure){start_ns, end_ns, actor});
}

static void hear_task(struct gathering *gathering, const struct wait *wait)
{
	uint32_t actor = history_actor(gathering->history, wait->process, wait->task);
	if (wait->cause == WAIT_SYSCALL) {
		add_run(gathering, actor, wait->start_ns, wait->end_ns, wait->reason);
		return;
	}
	struct spell spell =
		plain_spell(wait->cause == WAIT_RUNNABLE ? SPELL_READY : SPELL_BLOCKED, wait->start_ns, wait->end_ns);
	if (wait->waker.task_id)
		spell.other = actor_of_task(gathering, wait->process, wait->waker.task_id);
	const struct progress *progress = progress_of(gathering, actor);
	spell.signalled_ns = wait->end_ns;
	spell.reason = wait->reason;
	spell.stack = adopt(gathering, progress->park_stack);
	if (spell.kind == SPELL_BLOCKED) {
		spell.lock = progress->park_lock - 1;
		spell.transfer = progress->last_transfer_plus_one - 1;
	}
	add_spell(gathering, actor, spell);
}

static struct gathering *gathering_of(struct wait_listener *listener)
{
	return (struct gathering *)((char *)listener - offsetof(struct gathering, listener));
}

static bool hear_wait(struct wait_listener *listener, const struct wait *wait)
{
	if (wait->source->level == WAIT_LEVEL_KERNEL)
		hear_thread(gathering_of(listener), wait);
	else
		hear_task(gathering_of(listener), wait);
	return true;
}

static void hear_run(struct wait_listener *listener, const struct task_run *run)
{
	struct gathering *gathering = gathering_of(listener);
	add_run(gathering, history_actor(gathering->history, run->process, run->task), run->start_ns, run->end_ns,
		NULL);
}

static void begin_call(struct gathering *gathering, const struct event_context *now, uint32_t lock)
{
	struct progress *progress = progress_of(gathering, now->thread);
	if (progress->awaited_lock)
		gathering->locks[progress->awaited_lock - 1].waiters--;
	progress->awaited_lock = lock + 1;
	if (progress->awaited_lock)
		gathering->locks[lock].waiters++;
	progress->call_start_ns = now->time_ns;
	progress->call_stack = trace_stack_in(gathering->history->trace, now->event->value);
	progress->first_in_call = actor_at(gathering, now->thread)->spells.count;
}

static void end_call(struct gathering *gathering, const struct event_context *now)
{
	struct progress *progress = progress_of(gathering, now->thread);
	if (progress->awaited_lock)
		gathering->locks[progress->awaited_lock - 1].waiters--;
	progress->awaited_lock = 0;
	if (!progress->call_stack)
		progress->call_stack = sleeps_late_stack(gathering->history->trace, now->event);
	if (now->event->detail == SYSCALL_UNCHECKED && progress->call_start_ns)
		add_spell(gathering, now->thread, plain_spell(SPELL_UNCHECKED, progress->call_start_ns, now->time_ns));
}

static uint32_t channel_of(struct gathering *gathering, const struct event *event)
{
	struct history *history = gathering->history;
	if (!event->value)
		return NO_INDEX;
	uint64_t key = hash_mix(hash_mix(0, event->detail & CHANNEL_KIND_MASK), event->value);
	uint32_t channel = map_get(&gathering->channel_by_key, key);
	if (channel == NO_INDEX) {
		channel = (uint32_t)history->channels.count;
		map_put(&gathering->channel_by_key, key, channel);
		VEC_PUSH(&history->channels, (index_vec){0});
	}
	return channel;
}

static void add_transfer(struct gathering *gathering, const struct event_context *now, uint32_t actor)
{
	struct history *history = gathering->history;
	struct progress *progress = progress_of(gathering, now->thread);
	struct actor *thread = actor_at(gathering, now->thread);
	bool has_failed = now->event->detail & CHANNEL_FAILED;
	for (size_t i = progress->first_in_call; i < thread->spells.count; i++)
		thread->spells.items[i].has_failed = has_failed;
	if (!(now->event->detail & CHANNEL_KIND_MASK) || !keeps(gathering, progress->call_start_ns, now->time_ns))
		return;

	uint32_t index = (uint32_t)history->transfers.count;
	struct transfer transfer = {
		.key = now->event->value,
		.start_ns = progress->call_start_ns,
		.end_ns = now->time_ns,
		.actor = actor,
		.stack = adopt(gathering, progress->call_stack),
		.next = NO_INDEX,
		.channel = channel_of(gathering, now->event),
		.detail = (uint8_t)now->event->detail,
	};
	VEC_PUSH(&history->transfers, transfer);
	if (transfer.channel != NO_INDEX && !has_failed)
		VEC_PUSH(&history->channels.items[transfer.channel], index);
	for (size_t i = progress->first_unlinked; i < thread->spells.count; i++) {
		thread->spells.items[i].transfer = index;
		thread->spells.items[i].owns_transfer = i >= progress->first_in_call;
	}
	progress->first_unlinked = progress->first_in_call = thread->spells.count;
	if (progress->last_transfer_plus_one)
		history->transfers.items[progress->last_transfer_plus_one - 1].next = index;
	progress->last_transfer_plus_one = progress_of(gathering, actor)->last_transfer_plus_one = index + 1;
}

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

static void add_handoff(struct gathering *gathering, uint32_t lock, struct handoff handoff, bool only_wakes)
{
	handoff_vec *handoffs = &gathering->history->handoffs.items[lock];
	struct handoff *last = handoffs->count ? &VEC_LAST(handoffs) : NULL;
	handoff.stack = adopt(gathering, handoff.stack);
	// The wake that follows a release has the better stack.
	if (only_wakes && last && last->actor == handoff.actor && !last->stack) {
		last->stack = handoff.stack;
		last->time_ns = MAX(last->time_ns, handoff.time_ns);
		return;
	}
	handoff.time_ns = MAX(handoff.time_ns, last ? last->time_ns : 0);
	if (keeps(gathering, handoff.time_ns, handoff.time_ns))
		VEC_PUSH(handoffs, handoff);
}

static void follow_holder(struct gathering *gathering, const struct event_context *now, uint32_t actor, uint32_t lock)
{
	struct progress *progress = progress_of(gathering, now->thread);
	uint32_t step = now->event->detail & LOCK_STEP_MASK;
	struct handoff handoff = {.time_ns = now->time_ns, .since_ns = TIME_UNKNOWN, .actor = actor};
	if (step == LOCK_ACQUIRED) {
		gathering->locks[lock].owner_plus_one = actor + 1;
		if ((now->event->detail & LOCK_STEP_SHARED) && progress->holds.count < MOST_SHARED_HOLDS)
			VEC_PUSH(&progress->holds, (struct shared_hold){lock, now->time_ns});
	} else if (step == LOCK_RELEASED) {
		gathering->locks[lock].owner_plus_one = 0;
		handoff.since_ns = end_shared_hold(progress, lock);
		if (gathering->locks[lock].waiters)
			add_handoff(gathering, lock, handoff, false);
	} else if (step == LOCK_WAKES) {
		handoff.stack = trace_stack_in(gathering->history->trace, now->event->value);
		add_handoff(gathering, lock, handoff, true);
	}
}

static void follow_lock(struct gathering *gathering, const struct event_context *now, uint32_t actor)
{
	const struct trace *trace = gathering->history->trace;
	uint32_t step = now->event->detail & LOCK_STEP_MASK;
	uint32_t lock = trace_lock_in(trace, now->event->value);
	struct progress *progress = progress_of(gathering, actor);
	if (step == LOCK_TASK_WAITS || step == LOCK_TASK_PARKS) {
		progress->park_stack = trace_stack_in(trace, now->event->value);
		progress->park_lock = lock == NO_INDEX ? progress->park_lock : lock + 1;
	} else if (step == LOCK_TASK_WAITED || step == LOCK_TASK_UNPARKED) {
		progress->park_stack = progress->park_lock = 0;
	} else if (lock != NO_INDEX) {
		follow_holder(gathering, now, actor, lock);
	}
	// A futex's wake is a system call too.
	if (step == LOCK_WAKES)
		begin_call(gathering, now, NO_INDEX);
}

static void follow_collector(struct gathering *gathering, const struct event_context *now, uint32_t actor)
{
	struct world_stop *stop = &gathering->stops[now->process];
	struct progress *progress = progress_of(gathering, actor);
	world_stop_vec *pauses = &gathering->history->pauses.items[now->process];
	switch (now->event->detail) {
	case GC_STOP_WORLD:
		*stop = (struct world_stop){.start_ns = now->time_ns, .stopper = actor, .laggard = actor};
		break;
	case GC_WORLD_STOPPED:
		stop->end_ns = now->time_ns;
		break;
	case GC_WORLD_STARTED:
		stop->end_ns = now->time_ns;
		if (stop->start_ns && stop->start_ns < stop->end_ns &&
		    (!pauses->count || VEC_LAST(pauses).end_ns <= stop->start_ns))
			VEC_PUSH(pauses, *stop);
		*stop = (struct world_stop){0};
		break;
	case GC_ASSIST_BEGIN:
		progress->assist_start_ns = now->time_ns;
		break;
	case GC_ASSIST_END:
		if (progress->assist_start_ns && keeps(gathering, progress->assist_start_ns, now->time_ns))
			add_tenure(&actor_at(gathering, actor)->assists,
				   (struct tenure){progress->assist_start_ns, now->time_ns, actor});
		progress->assist_start_ns = 0;
		break;
	default:
		break;
	}
}

// `actor` is what the thread runs.
static void follow_task(struct gathering *gathering, const struct event_context *now, uint32_t actor)
{
	uint32_t index = actor_of_task(gathering, now->process, now->subject->id);
	struct actor *subject = actor_at(gathering, index);
	struct world_stop *stop = &gathering->stops[now->process];
	uint32_t kind = now->event->kind;
	subject->function = now->subject->function;
	subject->creator = now->subject->creator;
	if (kind == EVENT_TASK_CREATE) {
		subject->parent = actor;
		subject->spawned_ns = subject->born_ns = now->time_ns;
	} else if (kind == EVENT_TASK_RUN || kind == EVENT_TASK_BORROW) {
		progress_of(gathering, index)->thread = now->thread + 1;
	} else if (kind == EVENT_TASK_LEAVE && stop->start_ns && !stop->end_ns) {
		stop->laggard = index;
		stop->held_up_ns = now->time_ns;
	}
}

static void meet_thread(struct gathering *gathering, uint32_t thread, uint64_t born_ns)
{
	uint32_t tid = gathering->history->trace->threads.items[thread].tid;
	uint32_t earlier = map_get(&gathering->thread_by_tid, tid);
	if (earlier == thread)
		return;
	map_put(&gathering->thread_by_tid, tid, thread);
	struct actor *actor = actor_at(gathering, thread);
	actor->born_ns = born_ns;
	// It goes on from an exec.
	if (earlier != NO_INDEX && actor->parent == NO_INDEX && actor_at(gathering, earlier)->ended_ns <= born_ns) {
		actor->parent = earlier;
		actor->spawned_ns = actor_at(gathering, earlier)->ended_ns;
	}
}

static void on_spawn(struct call_visitor *visitor, uint32_t thread, const struct event *event)
{
	struct gathering *gathering = (struct gathering *)visitor;
	if (event->kind == EVENT_SPAWN) {
		map_put(&gathering->spawn_by_ticket, event->value, (uint32_t)gathering->spawns.count);
		VEC_PUSH(&gathering->spawns, (struct tenure){.start_ns = event->time_ns, .actor = thread});
		return;
	}
	uint32_t spawn = map_get(&gathering->spawn_by_ticket, event->value);
	if (spawn != NO_INDEX && gathering->spawns.items[spawn].actor != thread) {
		actor_at(gathering, thread)->parent = gathering->spawns.items[spawn].actor;
		actor_at(gathering, thread)->spawned_ns = gathering->spawns.items[spawn].start_ns;
	}
	meet_thread(gathering, thread, event->time_ns);
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct gathering *gathering = (struct gathering *)visitor;
	const struct event *event = now->event;
	uint32_t actor = history_actor(gathering->history, now->process, now->task);
	if (actor_at(gathering, now->thread)->born_ns != now->born_ns || !now->born_ns)
		meet_thread(gathering, now->thread, now->born_ns);
	switch (event->kind) {
	case EVENT_SYSCALL:
		return begin_call(gathering, now, trace_lock_in(gathering->history->trace, event->value));
	case EVENT_SYSCALL_END:
		return end_call(gathering, now);
	case EVENT_CHANNEL:
		return add_transfer(gathering, now, actor);
	case EVENT_LOCK:
		return follow_lock(gathering, now, actor);
	case EVENT_GC:
		return follow_collector(gathering, now, actor);
	case EVENT_STALL:
		if (event->value >= NOTABLE_STALL_NS && event->value <= now->time_ns)
			add_spell(gathering, now->thread,
				  plain_spell(SPELL_STALLED, now->time_ns - event->value, now->time_ns));
		break;
	case EVENT_END:
		actor_at(gathering, now->thread)->ended_ns = now->time_ns;
		leave_core(gathering, now->thread, progress_of(gathering, now->thread)->core_plus_one, now->time_ns);
		break;
	default:
		if (now->subject)
			follow_task(gathering, now, actor);
	}
}

static int compare_tenures(const void *a, const void *b)
{
	return COMPARE(((const struct tenure *)a)->start_ns, ((const struct tenure *)b)->start_ns);
}

static void order_cores(struct history *history)
{
	VEC_EACH(core, &history->cores) {
		tenure_vec ordered = {0};
		VEC_SORT(core, compare_tenures);
		VEC_EACH(tenure, core)
			add_tenure(&ordered, *tenure);
		VEC_FREE(core);
		*core = ordered;
	}
}

static int compare_transfers(const void *a, const void *b, void *transfers)
{
	const struct transfer *all = transfers;
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
	return all[left].start_ns != all[right].start_ns ? COMPARE(all[left].start_ns, all[right].start_ns)
							 : COMPARE(left, right);
}

// Whoever still has a lock that is waited for is taken to let it go when time ends.
static void add_last_holders(struct gathering *gathering)
{
	for (uint32_t lock = 0; lock < gathering->history->handoffs.count; lock++) {
		const struct lock_progress *progress = &gathering->locks[lock];
		struct handoff last = {TIME_UNKNOWN, TIME_UNKNOWN, .actor = progress->owner_plus_one - 1};
		if (progress->waiters && progress->owner_plus_one)
			VEC_PUSH(&gathering->history->handoffs.items[lock], last);
	}
}

static void gathering_deinit(struct gathering *gathering)
{
	wait_feed_deinit(&gathering->feed);
	VEC_EACH(progress, &gathering->progress)
		VEC_FREE(&progress->holds);
	VEC_FREE(&gathering->progress);
	VEC_FREE(&gathering->spawns);
	map_deinit(&gathering->thread_by_tid);
	map_deinit(&gathering->channel_by_key);
	map_deinit(&gathering->spawn_by_ticket);
	free(gathering->locks);
	free(gathering->stops);
}

struct error *history_gather(struct history *history, uint64_t from_ns, uint64_t to_ns)
{
	AUTO(gathering_deinit)
	struct gathering gathering = {
		.visitor = {.on_event = on_event, .spawn = on_spawn, .ignores_calls = true},
		.listener = {.levels = 1U << WAIT_LEVEL_KERNEL | 1U << WAIT_LEVEL_RUNTIME,
			     .hear = hear_wait,
			     .hear_run = hear_run},
		.history = history,
		.from_ns = from_ns,
		.to_ns = to_ns,
		.locks = NEW_ARRAY(struct lock_progress, history->handoffs.count),
		.stops = NEW_ARRAY(struct world_stop, history->pauses.count),
	};
	struct filter everything = {.to_ns = UINT64_MAX, .raw = true};
	struct pass pass = {.trace = history->trace, .filter = &everything};
	// The sources come first, so a wait has been heard of by the time of the event that ends it.
	wait_feed_init(&gathering.feed, &pass, &gathering.listener);
	pass_add(&pass, &gathering.visitor);
	pass_run(&pass);
	if (gathering.item_count > MOST_ITEMS)
		return error_create(
			"%s has more than %s waits and wake-ups, which is more than weft holds at once; choose "
			"a part of it with --from and --to",
			history->trace->path, label_count(MOST_ITEMS).text);

	order_cores(history);
	add_last_holders(&gathering);
	VEC_EACH(channel, &history->channels)
		if (channel->count)
			qsort_r(channel->items, channel->count, sizeof(uint32_t), compare_transfers,
				history->transfers.items);
	return NULL;
}
