#include "features/sched/sleeps.h"

enum {
	// Between the probes' clock and the kernel's.
	CLOCK_TOLERANCE_NS = 1000
};

struct sleeper {
	bool in_syscall, is_under;
	uint32_t stack, lock, call;
	uint64_t since_ns;
};

struct last_wake {
	uint32_t thread, stack;
	uint64_t time_ns;
};

const char *sleep_cause_name(enum sleep_cause cause)
{
	static const char *const names[CAUSE_COUNT] = {"lock",       "idle",      "system call",
						       "page fault", "preempted", "unknown"};
	return names[cause];
}

static uint32_t enter(struct call_visitor *visitor, const struct call *call)
{
	struct sleeps *sleeps = (struct sleeps *)visitor;
	uint64_t key = (uint64_t)call->tag << 32 | call->function;
	uint32_t frame = map_get(&sleeps->frame_by_key, key);
	if (frame == NO_INDEX) {
		map_put(&sleeps->frame_by_key, key, frame = (uint32_t)sleeps->frames.count);
		VEC_PUSH(&sleeps->frames, (struct trace_frame){call->tag + 1, call->function});
	}
	return frame;
}

static struct sleep_row *row_for(struct sleeps *sleeps, struct sleep_key key)
{
	uint64_t hash = 0;
	for (const uint32_t *word = &key.stack; word < &key.stack + sizeof(key) / sizeof(*word); word++)
		hash = hash_mix(hash, *word);
	uint32_t index = map_get(&sleeps->row_by_hash, hash);
	if (index == NO_INDEX) {
		map_put(&sleeps->row_by_hash, hash, index = (uint32_t)sleeps->rows.count);
		VEC_PUSH(&sleeps->rows, (struct sleep_row){.key = key});
	}
	return &sleeps->rows.items[index];
}

static struct sleep_key key_of(const struct sleeps *sleeps, const struct event_context *now, struct cursor *more)
{
	const struct trace *trace = sleeps->trace;
	const struct sleeper *sleeper = &sleeps->sleepers[now->thread];
	uint64_t tid = cursor_uleb(more);
	uint64_t name = cursor_uleb(more);
	uint32_t flags = now->event->kind == EVENT_OFF_CPU ? now->event->detail : 0;
	struct sleep_key key = {
		.stack = sleeper->in_syscall ? sleeper->stack : now->tag + 1,
		.cause = flags & OFF_CPU_FAULT ? CAUSE_FAULT : CAUSE_UNKNOWN,
		.lock = NO_INDEX,
		.call = NO_INDEX,
		.waker_tid = (uint32_t)tid - 1,
		.waker_name = name <= trace->texts.count ? (uint32_t)name - 1 : NO_INDEX,
	};
	if (flags & OFF_CPU_PREEMPTED) {
		key.cause = CAUSE_PREEMPTED;
	} else if (sleeper->in_syscall) {
		key.lock = sleeper->lock;
		key.call = sleeper->call;
		key.cause = key.lock == NO_INDEX                                   ? CAUSE_SYSCALL
			    : trace->locks.items[key.lock].kind >= FIRST_IDLE_LOCK ? CAUSE_IDLE
										   : CAUSE_LOCK;
	}
	const struct last_wake *wake = key.lock == NO_INDEX ? NULL : &sleeps->wakes[key.lock];
	uint32_t wake_tid =
		wake && wake->time_ns > sleeper->since_ns ? trace->threads.items[wake->thread].tid : NO_INDEX;
	if (wake_tid != NO_INDEX && (key.waker_tid == NO_INDEX || key.waker_tid == wake_tid)) {
		key.waker_tid = wake_tid;
		key.waker_stack = wake->stack;
	}
	return key;
}

static void add_sleep(struct sleeps *sleeps, const struct event_context *now)
{
	const struct sleeper *sleeper = &sleeps->sleepers[now->thread];
	struct cursor more = now->event->more;
	uint64_t queued = cursor_uleb(&more);
	// The time in the queue is a sleep's last part, so it is the first to fall outside a window.
	uint64_t past_window_ns = now->event->time_ns - MIN(now->time_ns, now->event->time_ns);
	if (queued)
		queued -= MIN(past_window_ns, queued - 1);
	struct sleep_key key = key_of(sleeps, now, &more);
	struct sleep_row *row = row_for(sleeps, key);
	row->count++;
	row->ns += now->off_cpu_ns;
	row->max_ns = MAX(row->max_ns, now->off_cpu_ns);
	struct sleep_row one = {
		.key = key,
		.count = 1,
		.ns = now->off_cpu_ns,
		.max_ns = now->off_cpu_ns,
		.queued_ns = queued ? MIN(queued - 1, now->off_cpu_ns) : UINT64_MAX,
	};
	one.woken_ns = queued            ? now->time_ns - MIN(one.queued_ns, now->time_ns)
		       : key.waker_stack ? MIN(sleeps->wakes[key.lock].time_ns, now->time_ns)
					 : now->time_ns;
	row->queued_ns = queued && row->queued_ns != UINT64_MAX ? row->queued_ns + one.queued_ns : UINT64_MAX;
	if (sleeps->listener && !sleeps->listener->hear(sleeps->listener, sleeps, now, &one))
		sleeps->visitor.done = true;
	sleeps->outside_calls += now->event->kind == EVENT_OFF_CPU && key.call != NO_INDEX && now->in_window &&
				 now->event->value > now->time_ns - sleeper->since_ns + CLOCK_TOLERANCE_NS;
}

static void sight(struct call_visitor *visitor, const struct event_context *now)
{
	struct sleeps *sleeps = (struct sleeps *)visitor;
	const struct event *event = now->event;
	struct sleeper *sleeper = &sleeps->sleepers[now->thread];
	uint32_t lock = trace_lock_in(sleeps->trace, event->value);
	uint32_t stack = trace_stack_in(sleeps->trace, event->value);
	if (now->off_cpu_ns && now->shown && (sleeper->in_syscall ? sleeper->is_under : now->is_under))
		add_sleep(sleeps, now);
	if (event->kind == EVENT_SYSCALL)
		*sleeper = (struct sleeper){
			.in_syscall = true,
			.is_under = now->is_under,
			.stack = stack,
			.lock = lock,
			.call = event->detail < sleeps->trace->texts.count ? event->detail : NO_INDEX,
			.since_ns = event->time_ns,
		};
	else if (event->kind != EVENT_OFF_CPU && event->kind != EVENT_STALL)
		sleeper->in_syscall = false;
	if (event->kind == EVENT_LOCK && event->detail == LOCK_WAKES && lock != NO_INDEX)
		sleeps->wakes[lock] = (struct last_wake){now->thread, stack, event->time_ns};
}

static int compare_rows(const void *left, const void *right)
{
	const struct sleep_row *a = left;
	const struct sleep_row *b = right;
	return a->ns != b->ns ? COMPARE(b->ns, a->ns) : memcmp(&a->key, &b->key, sizeof(a->key));
}

void sleeps_init(struct sleeps *sleeps, struct trace *trace, struct filter *filter, struct sleep_listener *listener)
{
	*sleeps = (struct sleeps){
		.visitor = {.enter = enter, .sight = sight},
		.trace = trace,
		.sleepers = NEW_ARRAY(struct sleeper, trace->threads.count),
		.wakes = NEW_ARRAY(struct last_wake, trace->locks.count),
		.listener = listener,
	};
	VEC_EACH(frame, &trace->frames)
		VEC_PUSH(&sleeps->frames, *frame);
	sleeps->summary = calls_walk(trace, filter, &sleeps->visitor);
	VEC_SORT(&sleeps->rows, compare_rows);
}

void sleeps_deinit(struct sleeps *sleeps)
{
	VEC_FREE(&sleeps->frames);
	VEC_FREE(&sleeps->rows);
	map_deinit(&sleeps->frame_by_key);
	map_deinit(&sleeps->row_by_hash);
	free(sleeps->sleepers);
	free(sleeps->wakes);
}
