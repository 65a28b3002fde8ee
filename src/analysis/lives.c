#include "analysis/lives.h"

enum {
	// It has left its thread, and nothing has said why.
	STATE_LEFT = TASK_STOPPED + 1,
	// It was there at some time before the recording, and may be gone.
	STATE_UNSEEN,
	MAX_LIVES = 1 << 26,
};

const char *wait_cause_name(const struct trace *trace, int32_t cause)
{
	static const char *const names[] = {"unknown", "system call", "coroutine", "in C, between callbacks",
					    "preempted"};
	return cause >= 0 ? trace->texts.items[cause] : names[-cause - 1];
}

void identity_update(struct identity *who, const struct goroutine *goroutine)
{
	who->id = goroutine->id;
	who->process = goroutine->process;
	who->function = goroutine->function;
	who->creator = goroutine->creator;
	who->from_c |= goroutine->from_c;
	who->shown |= goroutine->shown;
	if (!goroutine->labels.count || (who->shown && !goroutine->shown))
		return;
	who->labels.count = 0;
	bytes_append(&who->labels, goroutine->labels.items, goroutine->labels.count);
}

static uint32_t life_of(struct lives *lives, const struct goroutine *goroutine)
{
	uint64_t key = goroutine_key(goroutine->process, goroutine->id);
	uint32_t index = map_get(&lives->life_by_key, key);
	if (index == NO_INDEX) {
		if (lives->lives.count >= MAX_LIVES - 2 || lives->waits.count >= MAX_LIVES)
			lives->visitor.excess = "it has more goroutines than weft can list";
		map_put(&lives->life_by_key, key, index = (uint32_t)lives->lives.count);
		VEC_PUSH(&lives->lives, (struct life){
						.start_ns = UINT64_MAX,
						.end_ns = UINT64_MAX,
						.first_wait = NO_INDEX,
						.thread = NO_INDEX,
						.state = STATE_UNSEEN,
						.cause = WAIT_UNKNOWN,
						.counts = goroutine->shown,
					});
	}
	identity_update(&lives->lives.items[index].who, goroutine);
	return index;
}

static void add_wait(struct lives *lives, struct life *life, struct wait wait)
{
	life->blocked_ns += wait.ns;
	// Go has fewer than a thousand reasons to wait.
	uint64_t key = (uint64_t)(life - lives->lives.items) << 38 | (uint64_t)(wait.waker % MAX_LIVES) << 12 |
		       ((uint32_t)wait.cause & 0x7ff) << 1 | wait.woken;
	uint32_t index = map_get(&lives->wait_by_key, key);
	if (index != NO_INDEX) {
		lives->waits.items[index].count++;
		lives->waits.items[index].ns += wait.ns;
		return;
	}
	wait.count = 1;
	wait.next = life->first_wait;
	map_put(&lives->wait_by_key, key, life->first_wait = (uint32_t)lives->waits.count);
	VEC_PUSH(&lives->waits, wait);
}

// Accounts for the time since the life's last change, which it spent in `state`.
static void settle(struct lives *lives, struct life *life, const struct event_context *now, unsigned state,
		   struct wait wait)
{
	uint64_t since_ns = MAX(life->since_ns, lives->first_ns[life->who.process]);
	wait.ns = life->thread == now->thread && now->thread != NO_INDEX ? clock_span_ns(life->since_clock, now->clock)
									 : now->time_ns - MIN(since_ns, now->time_ns);
	life->since_ns = now->time_ns;
	life->since_clock = now->clock;
	if (!life->counts || state == TASK_DEAD || state == STATE_UNSEEN)
		return;
	wait.cause = state == TASK_IN_SYSCALL ? WAIT_SYSCALL : wait.cause;
	if (lives->listener && now->time_ns > since_ns)
		lives->listener->hear(lives->listener,
				      &(struct spell){
					      .life = (uint32_t)(life - lives->lives.items),
					      .state = state,
					      .start_ns = since_ns,
					      .wait = wait,
				      },
				      life, now);
	if (state == TASK_RUNNING) {
		life->running_ns += wait.ns;
	} else if (state == TASK_RUNNABLE) {
		life->runnable_ns += wait.ns;
		life->longest_runnable_ns = MAX(life->longest_runnable_ns, wait.ns);
	} else if (wait.ns || now->in_window) {
		add_wait(lives, life, wait);
	}
}

static void settle_as_it_was(struct lives *lives, struct life *life, const struct event_context *now, unsigned next)
{
	settle(lives, life, now, life->state, (struct wait){.cause = life->cause, .waker = NO_INDEX});
	life->state = (uint8_t)next;
}

static void change_state(struct lives *lives, uint32_t index, const struct event_context *now)
{
	uint32_t change = now->event->detail;
	uint32_t from = TASK_STATE_FROM(change);
	uint32_t to = TASK_STATE_TO(change);
	uint32_t reason = TASK_STATE_REASON(change);
	bool woken = from == TASK_WAITING && to == TASK_RUNNABLE;
	struct wait wait = {
		.cause = reason <= lives->trace->texts.count ? (int32_t)reason - 1 : WAIT_UNKNOWN,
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
	if (life->state == TASK_WAITING && life->cause == WAIT_OUTSIDE_GO)
		settle_as_it_was(lives, life, now, to);
	else
		settle(lives, life, now, from, wait);
	life->state = (uint8_t)to;
	life->cause = wait.cause;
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
		life->cause = lives->has_states ? WAIT_COROUTINE : WAIT_UNKNOWN;
	settle_as_it_was(lives, life, now, TASK_RUNNING);
	life->runs += !same_run && now->in_window && life->counts;
	life->thread = life->last_thread = now->thread;
	life->end_ns = UINT64_MAX;
	life->on_shown_thread |= now->thread_matches;
	lives->last_run[now->thread] = index;
}

static void end_run(struct lives *lives, struct life *life, const struct event_context *now)
{
	bool released = now->event->kind == EVENT_TASK_RELEASE;
	bool stopped = now->event->kind == EVENT_TASK_LEAVE && now->event->detail == TASK_LEAVE_STOPPED;
	// The last steps of a callback count as a system call, to the runtime.
	if (released)
		life->state = TASK_RUNNING;
	if (life->state != TASK_IN_SYSCALL || now->event->kind == EVENT_END)
		settle_as_it_was(lives, life, now,
				 now->event->kind == EVENT_END ? TASK_DEAD
				 : released || stopped         ? TASK_WAITING
							       : STATE_LEFT);
	life->cause = released ? WAIT_OUTSIDE_GO : stopped ? WAIT_STOPPED : WAIT_UNKNOWN;
	life->thread = NO_INDEX;
}

static void sight(struct call_visitor *visitor, const struct event_context *now)
{
	struct lives *lives = (struct lives *)visitor;
	lives->first_ns[now->process] = MIN(lives->first_ns[now->process], now->time_ns);
	lives->last_ns[now->process] = MAX(lives->last_ns[now->process], now->time_ns);
	if (!now->subject || now->event->kind == EVENT_GC)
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
		// To the runtime C is a system call, but it is the goroutine's own work.
	case EVENT_TASK_FOREIGN:
		life->state = TASK_RUNNING;
		break;
	default:
		break;
	}
}

static void meet(struct call_visitor *visitor, const struct goroutine *goroutine, const struct trace_task *known)
{
	struct lives *lives = (struct lives *)visitor;
	uint32_t index = life_of(lives, goroutine);
	struct life *life = &lives->lives.items[index];
	life->state = known->state == TASK_DEAD ? STATE_UNSEEN : (uint8_t)known->state;
	life->cause = (int32_t)known->reason;
	life->counts = goroutine->shown;
	// An idle process may have no event at all, and is traced until the recording ends.
	if (known->state != TASK_DEAD) {
		lives->has_states = true;
		lives->first_ns[known->process] =
			MIN(lives->first_ns[known->process], MAX(known->time_ns, lives->filter->from_ns));
		lives->last_ns[known->process] = MIN(lives->trace->end.duration_ns, lives->filter->to_ns);
	}
}

void lives_init(struct lives *lives, struct trace *trace, struct filter *filter, struct spell_listener *listener)
{
	*lives = (struct lives){
		.visitor = {.sight = sight, .meet = meet},
		.trace = trace,
		.filter = filter,
		.first_ns = NEW_ARRAY(uint64_t, trace->processes.count),
		.last_ns = NEW_ARRAY(uint64_t, trace->processes.count),
		.last_run = NEW_ARRAY(uint32_t, trace->threads.count),
		.listener = listener,
	};
	memset(lives->first_ns, 0xff, trace->processes.count * sizeof(uint64_t));
	lives->summary = calls_walk(trace, filter, &lives->visitor);
	VEC_EACH(life, &lives->lives) {
		struct event_context end = {.thread = NO_INDEX, .time_ns = lives->last_ns[life->who.process]};
		settle_as_it_was(lives, life, &end, TASK_DEAD);
		bool seen = life->running_ns || life->runnable_ns || life->blocked_ns || life->runs;
		life->who.shown &= seen && (life->on_shown_thread || !filter->threads.count);
	}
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
