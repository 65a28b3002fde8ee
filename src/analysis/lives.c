#include "analysis/lives.h"

#include "model/hooks.h"

enum {
	// It has left its thread, and nothing has said why.
	STATE_LEFT = TASK_STOPPED + 1,
	// It was there at some time before the recording, and may be gone.
	STATE_UNSEEN,
	MAX_LIVES = 1 << 26,
};

const char *block_reason_name(const struct trace *trace, int32_t reason)
{
	switch (reason) {
	case REASON_UNKNOWN:
		return "unknown";
	case REASON_SYSCALL:
		return "system call";
	case REASON_COROUTINE:
		return "coroutine";
	case REASON_BETWEEN_CALLBACKS:
		return task_terms()->borrower_idle;
	case REASON_STOPPED:
		return "preempted";
	default:
		return trace->texts.items[reason];
	}
}

uint32_t lives_find(const struct lives *lives, uint32_t process, uint64_t task_id)
{
	return map_get(&lives->life_by_key, runtime_task_key(process, task_id));
}

void identity_update(struct identity *who, const struct runtime_task *task)
{
	who->id = task->id;
	who->process = task->process;
	who->function = task->function;
	who->creator = task->creator;
	who->is_borrower |= task->is_borrower;
	who->shown |= task->shown;
	if (!task->labels.count || (who->shown && !task->shown))
		return;
	who->labels.count = 0;
	bytes_append(&who->labels, task->labels.items, task->labels.count);
}

static uint32_t life_of(struct lives *lives, const struct runtime_task *task)
{
	uint64_t key = runtime_task_key(task->process, task->id);
	uint32_t index = map_get(&lives->life_by_key, key);
	if (index == NO_INDEX) {
		if (lives->lives.count >= MAX_LIVES - 2 || lives->waits.count >= MAX_LIVES)
			lives->visitor.excess = task_terms()->too_many_in_all;
		index = (uint32_t)lives->lives.count;
		map_put(&lives->life_by_key, key, index);
		VEC_PUSH(&lives->lives, (struct life){
						.start_ns = UINT64_MAX,
						.end_ns = UINT64_MAX,
						.first_wait = NO_INDEX,
						.thread = NO_INDEX,
						.state = STATE_UNSEEN,
						.reason = REASON_UNKNOWN,
						.counts = task->shown,
					});
	}
	identity_update(&lives->lives.items[index].who, task);
	return index;
}

static void add_wait(struct lives *lives, struct life *life, struct block_total wait)
{
	life->blocked_ns += wait.ns;
	// A runtime has fewer than a thousand reasons to wait.
	uint64_t key = (uint64_t)(life - lives->lives.items) << 38 | (uint64_t)(wait.waker % MAX_LIVES) << 12 |
		       ((uint32_t)wait.reason & 0x7ff) << 1 | wait.woken;
	uint32_t index = map_get(&lives->wait_by_key, key);
	if (index != NO_INDEX) {
		lives->waits.items[index].count++;
		lives->waits.items[index].ns += wait.ns;
		return;
	}
	wait.count = 1;
	wait.next = life->first_wait;
	life->first_wait = (uint32_t)lives->waits.count;
	map_put(&lives->wait_by_key, key, life->first_wait);
	VEC_PUSH(&lives->waits, wait);
}

static void tell_run(struct lives *lives, const struct life *life, uint64_t start_ns, const struct event_context *end)
{
	bool is_on_shown_thread = life->thread == end->thread && end->thread_matches;
	struct task_run run = {
		.task = {TASK_KIND_RUNTIME, life->who.id},
		.process = life->who.process,
		.thread = is_on_shown_thread ? life->thread : NO_INDEX,
		.start_ns = start_ns,
		.end_ns = end->time_ns,
	};
	if (lives->listener->hear_run)
		lives->listener->hear_run(lives->listener, &run);
}

static void tell_wait(struct lives *lives, const struct life *life, unsigned state, struct block_total block,
		      uint64_t start_ns, uint64_t end_ns)
{
	struct wait wait = {
		.source = &task_wait_source,
		.task = {TASK_KIND_RUNTIME, life->who.id},
		.process = life->who.process,
		.thread = life->thread,
		.start_ns = start_ns,
		.end_ns = end_ns,
		.duration_ns = block.ns,
		.queued_ns = UINT64_MAX,
		.cause = state == TASK_IN_SYSCALL ? WAIT_SYSCALL : WAIT_UNKNOWN,
		.object = NO_INDEX,
		.waker = {.tid = NO_INDEX, .time_ns = end_ns},
	};
	if (state == TASK_RUNNABLE)
		wait.cause = WAIT_RUNNABLE;
	else
		wait.reason = block_reason_name(lives->trace, block.reason);
	if (block.waker != NO_INDEX)
		wait.waker.task_id = lives->lives.items[block.waker].who.id;
	if (!lives->listener->hear(lives->listener, &wait))
		lives->visitor.done = true;
}

// Accounts for the time since the life's last change, which it spent in `state`: an enum task_state, or any other
// number for being blocked. `block` has the reason and the waker.
static void settle(struct lives *lives, struct life *life, const struct event_context *now, unsigned state,
		   struct block_total block)
{
	uint64_t since_ns = MAX(life->since_ns, lives->first_ns[life->who.process]);
	bool stayed_on_thread = life->thread == now->thread && now->thread != NO_INDEX;
	if (stayed_on_thread)
		block.ns = clock_span_ns(life->since_clock, now->clock);
	else
		block.ns = now->time_ns - MIN(since_ns, now->time_ns);
	life->since_ns = now->time_ns;
	life->since_clock = now->clock;
	if (!life->counts || state == TASK_DEAD || state == STATE_UNSEEN)
		return;

	if (state == TASK_IN_SYSCALL)
		block.reason = REASON_SYSCALL;
	bool is_news = lives->listener && now->time_ns > since_ns;
	if (is_news && state == TASK_RUNNING)
		tell_run(lives, life, since_ns, now);
	else if (is_news)
		tell_wait(lives, life, state, block, since_ns, now->time_ns);

	if (state == TASK_RUNNING) {
		life->running_ns += block.ns;
	} else if (state == TASK_RUNNABLE) {
		life->runnable_ns += block.ns;
		life->longest_runnable_ns = MAX(life->longest_runnable_ns, block.ns);
	} else if (block.ns || now->in_window) {
		add_wait(lives, life, block);
	}
}

static void settle_as_it_was(struct lives *lives, struct life *life, const struct event_context *now, unsigned next)
{
	settle(lives, life, now, life->state, (struct block_total){.reason = life->reason, .waker = NO_INDEX});
	life->state = (uint8_t)next;
}

static void change_state(struct lives *lives, uint32_t index, const struct event_context *now)
{
	uint32_t change = now->event->detail;
	uint32_t from = TASK_STATE_FROM(change);
	uint32_t to = TASK_STATE_TO(change);
	uint32_t reason = TASK_STATE_REASON(change);
	bool woken = from == TASK_WAITING && to == TASK_RUNNABLE;
	struct block_total wait = {
		.reason = reason <= lives->trace->texts.count ? (int32_t)reason - 1 : REASON_UNKNOWN,
		.waker = woken && now->current ? life_of(lives, now->current) : NO_INDEX,
		.woken = woken,
	};
	struct life *life = &lives->lives.items[index];
	lives->has_states = true;
	if (to == TASK_DEAD && now->in_window)
		life->end_ns = now->time_ns;
	if (life->thread != NO_INDEX) {
		// One that calls itself waiting, to let the collector scan it, still has its thread.
		if (to == TASK_IN_SYSCALL || from == TASK_IN_SYSCALL)
			settle_as_it_was(lives, life, now, to == TASK_IN_SYSCALL ? to : TASK_RUNNING);
		return;
	}
	if (life->state == TASK_WAITING && life->reason == REASON_BETWEEN_CALLBACKS)
		settle_as_it_was(lives, life, now, to);
	else
		settle(lives, life, now, from, wait);
	life->state = (uint8_t)to;
	life->reason = wait.reason;
}

static void begin_run(struct lives *lives, uint32_t index, const struct event_context *now)
{
	struct life *life = &lives->lives.items[index];
	if (life->thread == now->thread)
		return;
	// Recovering from a panic passes through the system stack. Only coroutines give way without a word.
	bool same_run =
		life->state == STATE_LEFT && lives->last_run[now->thread] == index && life->last_thread == now->thread;
	if (same_run)
		life->state = TASK_RUNNING;
	else if (life->state == STATE_LEFT)
		life->reason = lives->has_states ? REASON_COROUTINE : REASON_UNKNOWN;
	settle_as_it_was(lives, life, now, TASK_RUNNING);
	life->runs += !same_run && now->in_window && life->counts;
	life->thread = life->last_thread = now->thread;
	life->end_ns = UINT64_MAX;
	life->on_shown_thread |= now->thread_matches;
	lives->last_run[now->thread] = index;
}

static void end_run(struct lives *lives, struct life *life, const struct event_context *now)
{
	const struct event *event = now->event;
	unsigned next = STATE_LEFT;
	int32_t reason = REASON_UNKNOWN;
	if (event->kind == EVENT_END) {
		next = TASK_DEAD;
	} else if (event->kind == EVENT_TASK_RELEASE) {
		// The last steps of a callback count as a system call, to the runtime.
		life->state = TASK_RUNNING;
		next = TASK_WAITING;
		reason = REASON_BETWEEN_CALLBACKS;
	} else if (event->detail == TASK_LEAVE_STOPPED) {
		next = TASK_WAITING;
		reason = REASON_STOPPED;
	}
	if (life->state != TASK_IN_SYSCALL || next == TASK_DEAD)
		settle_as_it_was(lives, life, now, next);
	life->reason = reason;
	life->thread = NO_INDEX;
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct lives *lives = (struct lives *)visitor;
	lives->first_ns[now->process] = MIN(lives->first_ns[now->process], now->time_ns);
	lives->last_ns[now->process] = MAX(lives->last_ns[now->process], now->time_ns);
	if (!now->subject)
		return;
	uint32_t index = life_of(lives, now->subject);
	struct life *life = &lives->lives.items[index];
	switch (now->event->kind) {
	case EVENT_TASK_CREATE:
		life->start_ns = now->in_window ? now->time_ns : UINT64_MAX;
		life->since_ns = now->time_ns;
		life->parent_id = now->current ? now->current->id : 0;
		life->state = TASK_RUNNABLE;
		life->counts = now->subject->shown;
		break;
	case EVENT_TASK_RUN:
	case EVENT_TASK_BORROW:
		begin_run(lives, index, now);
		break;
	case EVENT_TASK_LEAVE:
	case EVENT_TASK_RELEASE:
	case EVENT_END:
		end_run(lives, life, now);
		break;
	case EVENT_TASK_STATE:
		change_state(lives, index, now);
		break;
	case EVENT_TASK_LABELS:
		settle_as_it_was(lives, life, now, life->state);
		life->counts = now->subject->shown;
		break;
		// To the runtime C is a system call, but it is the task's own work.
	case EVENT_TASK_FOREIGN:
		life->state = TASK_RUNNING;
		break;
	default:
		break;
	}
}

static void meet(struct call_visitor *visitor, const struct runtime_task *task, const struct trace_task *known)
{
	struct lives *lives = (struct lives *)visitor;
	uint32_t index = life_of(lives, task);
	struct life *life = &lives->lives.items[index];
	life->state = known->state == TASK_DEAD ? STATE_UNSEEN : (uint8_t)known->state;
	life->reason = (int32_t)known->reason;
	life->counts = task->shown;
	// An idle process may have no event at all, and is traced until the recording ends.
	if (known->state != TASK_DEAD) {
		lives->has_states = true;
		lives->first_ns[known->process] =
			MIN(lives->first_ns[known->process], MAX(known->time_ns, lives->filter->from_ns));
		lives->last_ns[known->process] = MIN(lives->trace->end.duration_ns, lives->filter->to_ns);
	}
}

static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	struct lives *lives = (struct lives *)visitor;
	lives->summary = *summary;
	VEC_EACH(life, &lives->lives) {
		struct event_context end = {.thread = NO_INDEX, .time_ns = lives->last_ns[life->who.process]};
		settle_as_it_was(lives, life, &end, TASK_DEAD);
		bool seen = life->running_ns || life->runnable_ns || life->blocked_ns || life->runs;
		life->who.shown &= seen && (life->on_shown_thread || !lives->filter->threads.count);
	}
}

struct call_visitor *lives_init(struct lives *lives, const struct trace *trace, const struct filter *filter)
{
	*lives = (struct lives){
		.visitor = {.on_event = on_event, .meet = meet, .finish = finish},
		.trace = trace,
		.filter = filter,
		.first_ns = NEW_ARRAY(uint64_t, trace->processes.count),
		.last_ns = NEW_ARRAY(uint64_t, trace->processes.count),
		.last_run = NEW_ARRAY(uint32_t, trace->threads.count),
	};
	memset(lives->first_ns, 0xff, trace->processes.count * sizeof(uint64_t));
	return &lives->visitor;
}

void lives_deinit(struct lives *lives)
{
	VEC_EACH(life, &lives->lives)
		VEC_FREE(&life->who.labels);
	VEC_FREE(&lives->lives);
	VEC_FREE(&lives->waits);
	map_deinit(&lives->life_by_key);
	map_deinit(&lives->wait_by_key);
	free(lives->first_ns);
	free(lives->last_ns);
	free(lives->last_run);
}

static bool has_tasks(const struct trace *trace)
{
	return trace->has_tasks;
}

static struct call_visitor *create_source(struct trace *trace, struct filter *filter, struct wait_listener *listener)
{
	struct lives *lives = NEW(struct lives);
	lives_init(lives, trace, filter);
	lives->listener = listener;
	return &lives->visitor;
}

static void destroy_source(struct call_visitor *visitor)
{
	lives_deinit((struct lives *)visitor);
	free(visitor);
}

const struct wait_source task_wait_source = {
	.level = WAIT_LEVEL_RUNTIME,
	.is_in = has_tasks,
	.create = create_source,
	.destroy = destroy_source,
};
