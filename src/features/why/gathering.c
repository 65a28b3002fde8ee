#include "features/why/gathering.h"

#include "base/units.h"
#include "features/go/format.h"
#include "features/locks/records.h"
#include "features/why/gather_calls.h"
#include "features/why/gather_locks.h"

enum {
	// A shorter one is within the noise of a system call.
	NOTABLE_STALL_NS = 50 * 1000
};

static uint32_t actor_of_task(struct gatherer *gatherer, uint32_t process, uint64_t id)
{
	return history_actor(gatherer->history, process, (struct task){TASK_KIND_RUNTIME, id});
}

// Clocks disagree a little, and a search needs order.
static void add_tenure(tenure_vec *tenures, struct tenure tenure)
{
	if (tenures->count)
		tenure.start_ns = MAX(tenure.start_ns, VEC_LAST(tenures).end_ns);
	if (tenure.start_ns < tenure.end_ns)
		VEC_PUSH(tenures, tenure);
}

static void leave_core(struct gatherer *gatherer, uint32_t thread, uint32_t core_plus_one, uint64_t time_ns)
{
	struct history *history = gatherer->history;
	uint64_t since_ns =
		MAX(gatherer_progress(gatherer, thread)->on_core_since_ns, gatherer_actor(gatherer, thread)->born_ns);
	if (!core_plus_one || time_ns < gatherer->from_ns || since_ns > gatherer->to_ns)
		return;
	VEC_EXTEND_TO(&history->cores, (size_t)core_plus_one + 1);
	VEC_PUSH(&history->cores.items[core_plus_one], (struct tenure){since_ns, time_ns, thread});
}

static void hear_thread(struct gatherer *gatherer, const struct wait *wait)
{
	struct stack_table *stacks = &gatherer->history->stacks;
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
	spell.other = map_get(&gatherer->thread_by_tid, wait->waker.tid);
	// One that is preempted stays in that core's queue, until another core has nothing better to do.
	const struct queueing *queueing = &wait->queueing;
	spell.core_plus_one =
		(uint16_t)(spell.kind == SPELL_PREEMPTED ? queueing->left_core_plus_one : queueing->core_plus_one);
	spell.rival_name = spell.core_plus_one == queueing->core_plus_one ? queueing->rival : NULL;
	spell.is_fault = wait->cause == WAIT_FAULT;
	spell.is_throttled = wait->queueing.is_throttled;
	spell.by_interrupt = !wait->waker.tid;
	gatherer_add_spell(gatherer, wait->thread, spell);

	leave_core(gatherer, wait->thread, wait->queueing.left_core_plus_one, wait->start_ns);
	struct progress *progress = gatherer_progress(gatherer, wait->thread);
	progress->on_core_since_ns = wait->end_ns;
	progress->core_plus_one = wait->queueing.core_plus_one;
}

// `reason` is NULL unless the runtime says that it is in a system call.
static void add_run(struct gatherer *gatherer, uint32_t actor, uint64_t start_ns, uint64_t end_ns, const char *reason)
{
	struct spell spell = plain_spell(SPELL_ON_THREAD, start_ns, end_ns);
	spell.other = gatherer_progress(gatherer, actor)->thread - 1;
	spell.reason = reason;
	gatherer_add_spell(gatherer, actor, spell);
	if (spell.other == NO_INDEX || end_ns < gatherer->from_ns || start_ns > gatherer->to_ns)
		return;
	tenure_vec *tenants = &gatherer_actor(gatherer, spell.other)->tenants;
	if (tenants->count && VEC_LAST(tenants).actor == actor && VEC_LAST(tenants).end_ns == start_ns)
		VEC_LAST(tenants).end_ns = end_ns;
	else
		add_tenure(tenants, (struct tenure){start_ns, end_ns, actor});
}

static void hear_task(struct gatherer *gatherer, const struct wait *wait)
{
	uint32_t actor = history_actor(gatherer->history, wait->process, wait->task);
	if (wait->cause == WAIT_SYSCALL) {
		add_run(gatherer, actor, wait->start_ns, wait->end_ns, wait->reason);
		return;
	}
	struct spell spell =
		plain_spell(wait->cause == WAIT_RUNNABLE ? SPELL_READY : SPELL_BLOCKED, wait->start_ns, wait->end_ns);
	if (wait->waker.task_id)
		spell.other = actor_of_task(gatherer, wait->process, wait->waker.task_id);
	const struct progress *progress = gatherer_progress(gatherer, actor);
	spell.signalled_ns = wait->end_ns;
	spell.reason = wait->reason;
	spell.stack = gatherer_adopt(gatherer, progress->park_stack);
	if (spell.kind == SPELL_BLOCKED) {
		spell.lock = progress->park_lock - 1;
		spell.transfer = progress->last_transfer_plus_one - 1;
	}
	gatherer_add_spell(gatherer, actor, spell);
}

static struct gatherer *gatherer_of(struct wait_listener *listener)
{
	return (struct gatherer *)((char *)listener - offsetof(struct gatherer, listener));
}

static bool hear_wait(struct wait_listener *listener, const struct wait *wait)
{
	if (wait->source->level == WAIT_LEVEL_KERNEL)
		hear_thread(gatherer_of(listener), wait);
	else
		hear_task(gatherer_of(listener), wait);
	return true;
}

static void hear_run(struct wait_listener *listener, const struct task_run *run)
{
	struct gatherer *gatherer = gatherer_of(listener);
	add_run(gatherer, history_actor(gatherer->history, run->process, run->task), run->start_ns, run->end_ns, NULL);
}

static void follow_collector(struct gatherer *gatherer, const struct event_context *now, uint32_t actor)
{
	struct world_stop *stop = &gatherer->stops[now->process];
	struct progress *progress = gatherer_progress(gatherer, actor);
	world_stop_vec *pauses = &gatherer->history->pauses.items[now->process];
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
		if (progress->assist_start_ns && gatherer_keeps(gatherer, progress->assist_start_ns, now->time_ns))
			add_tenure(&gatherer_actor(gatherer, actor)->assists,
				   (struct tenure){progress->assist_start_ns, now->time_ns, actor});
		progress->assist_start_ns = 0;
		break;
	default:
		break;
	}
}

// `actor` is what the thread runs.
static void follow_task(struct gatherer *gatherer, const struct event_context *now, uint32_t actor)
{
	uint32_t index = actor_of_task(gatherer, now->process, now->subject->id);
	struct actor *subject = gatherer_actor(gatherer, index);
	struct world_stop *stop = &gatherer->stops[now->process];
	uint32_t kind = now->event->kind;
	subject->function = now->subject->function;
	subject->creator = now->subject->creator;
	if (kind == EVENT_TASK_CREATE) {
		subject->parent = actor;
		subject->spawned_ns = subject->born_ns = now->time_ns;
	} else if (kind == EVENT_TASK_RUN || kind == EVENT_TASK_BORROW) {
		gatherer_progress(gatherer, index)->thread = now->thread + 1;
	} else if (kind == EVENT_TASK_LEAVE && stop->start_ns && !stop->end_ns) {
		stop->laggard = index;
		stop->held_up_ns = now->time_ns;
	}
}

static void meet_thread(struct gatherer *gatherer, uint32_t thread, uint64_t born_ns)
{
	uint32_t tid = gatherer->history->trace->threads.items[thread].tid;
	uint32_t earlier = map_get(&gatherer->thread_by_tid, tid);
	if (earlier == thread)
		return;
	map_put(&gatherer->thread_by_tid, tid, thread);
	struct actor *actor = gatherer_actor(gatherer, thread);
	actor->born_ns = born_ns;
	// It goes on from an exec.
	if (earlier != NO_INDEX && actor->parent == NO_INDEX &&
	    gatherer_actor(gatherer, earlier)->ended_ns <= born_ns) {
		actor->parent = earlier;
		actor->spawned_ns = gatherer_actor(gatherer, earlier)->ended_ns;
	}
}

static void on_spawn(struct call_visitor *visitor, uint32_t thread, const struct event *event)
{
	struct gatherer *gatherer = (struct gatherer *)visitor;
	if (event->kind == EVENT_SPAWN) {
		map_put(&gatherer->spawn_by_ticket, event->value, (uint32_t)gatherer->spawns.count);
		VEC_PUSH(&gatherer->spawns, (struct tenure){.start_ns = event->time_ns, .actor = thread});
		return;
	}
	uint32_t spawn = map_get(&gatherer->spawn_by_ticket, event->value);
	if (spawn != NO_INDEX && gatherer->spawns.items[spawn].actor != thread) {
		gatherer_actor(gatherer, thread)->parent = gatherer->spawns.items[spawn].actor;
		gatherer_actor(gatherer, thread)->spawned_ns = gatherer->spawns.items[spawn].start_ns;
	}
	meet_thread(gatherer, thread, event->time_ns);
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct gatherer *gatherer = (struct gatherer *)visitor;
	const struct event *event = now->event;
	uint32_t actor = history_actor(gatherer->history, now->process, now->task);
	if (gatherer_actor(gatherer, now->thread)->born_ns != now->born_ns || !now->born_ns)
		meet_thread(gatherer, now->thread, now->born_ns);
	switch (event->kind) {
	case EVENT_SYSCALL:
		return gather_call_start(gatherer, now, trace_lock_in(gatherer->history->trace, event->value));
	case EVENT_SYSCALL_END:
		return gather_call_end(gatherer, now);
	case EVENT_CHANNEL:
		return gather_transfer(gatherer, now, actor);
	case EVENT_LOCK:
		return gather_lock_step(gatherer, now, actor);
	case EVENT_HOLDER:
		return gather_holder(gatherer, event);
	case EVENT_GC:
		return follow_collector(gatherer, now, actor);
	case EVENT_STALL:
		if (event->value >= NOTABLE_STALL_NS && event->value <= now->time_ns)
			gatherer_add_spell(gatherer, now->thread,
					   plain_spell(SPELL_STALLED, now->time_ns - event->value, now->time_ns));
		break;
	case EVENT_END:
		gather_thread_end(gatherer, now->thread);
		gatherer_actor(gatherer, now->thread)->ended_ns = now->time_ns;
		leave_core(gatherer, now->thread, gatherer_progress(gatherer, now->thread)->core_plus_one,
			   now->time_ns);
		break;
	default:
		if (now->subject)
			follow_task(gatherer, now, actor);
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

static void gatherer_deinit(struct gatherer *gatherer)
{
	wait_feed_deinit(&gatherer->feed);
	VEC_EACH(progress, &gatherer->progress)
		VEC_FREE(&progress->holds);
	VEC_FREE(&gatherer->progress);
	VEC_FREE(&gatherer->spawns);
	map_deinit(&gatherer->thread_by_tid);
	map_deinit(&gatherer->channel_by_key);
	map_deinit(&gatherer->spawn_by_ticket);
	free(gatherer->locks);
	free(gatherer->stops);
}

struct error *history_gather(struct history *history, uint64_t from_ns, uint64_t to_ns)
{
	AUTO(gatherer_deinit)
	struct gatherer gatherer = {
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
	wait_feed_init(&gatherer.feed, &pass, &gatherer.listener);
	pass_add(&pass, &gatherer.visitor);
	pass_run(&pass);
	if (gatherer.item_count > MOST_ITEMS)
		return error_create(
			"%s has more than %s waits and wake-ups, which is more than weft holds at once; choose "
			"a part of it with --from and --to",
			history->trace->path, label_count(MOST_ITEMS).text);

	order_cores(history);
	gather_last_holders(&gatherer);
	gather_order_channels(history);
	return NULL;
}
