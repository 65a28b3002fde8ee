#include "features/sched/sleeps.h"

#include <string.h>

#include "features/locks/records.h"
#include "trace/places.h"

enum {
	// Between the probes' clock and the kernel's.
	CLOCK_TOLERANCE_NS = 1000,
	// A futex's wake has no event for its end.
	LONGEST_WAKE_NS = 200 * 1000,
	RECENT_CALLS = 8,
};

// The system call that a thread is in, or was in last.
struct system_call {
	bool is_open, is_under;
	uint32_t stack, lock, name;
	uint64_t since_ns;
};

struct known_call {
	int64_t id;
	uint32_t stack; // of the calls up to it that the filters show
};

// A system call by which a thread may have woken another.
struct recent_call {
	uint64_t since_ns, until_ns;
	uint32_t stack;
};

struct sleeper {
	struct recent_call recent[RECENT_CALLS]; // a ring
	uint32_t latest;
	struct system_call syscall;
	VEC(struct known_call) calls; // those that were open when its stack was last needed
};

struct last_wake {
	uint32_t thread, stack;
	uint64_t time_ns;
};

// Outside a system call nothing was unwound, so the traced calls stand in. Sleeps are far rarer than calls, so this
// catches up at each sleep and leaves the calls alone.
static uint32_t stack_of_calls(struct sleeps *sleeps, const struct event_context *now)
{
	struct sleeper *sleeper = &sleeps->sleepers[now->thread];
	size_t same = MIN(sleeper->calls.count, now->call_count);
	while (same && sleeper->calls.items[same - 1].id != now->calls[same - 1].id)
		same--;
	sleeper->calls.count = same;

	uint32_t stack = same ? VEC_LAST(&sleeper->calls).stack : 0;
	for (size_t i = same; i < now->call_count; i++) {
		const struct open_call *call = &now->calls[i];
		if (call->shown)
			stack = places_obtain_frame(&sleeps->frames, &sleeps->frame_by_key, stack, call->function);
		VEC_PUSH(&sleeper->calls, (struct known_call){.id = call->id, .stack = stack});
	}
	return stack;
}

static struct sleep_row *row_for(struct sleeps *sleeps, struct sleep_key key)
{
	uint32_t words[sizeof(key) / sizeof(uint32_t)];
	memcpy(words, &key, sizeof(key));
	uint64_t hash = 0;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		hash = hash_mix(hash, words[i]);
	uint32_t index = map_get(&sleeps->row_by_hash, hash);
	if (index == NO_INDEX) {
		index = (uint32_t)sleeps->rows.count;
		map_put(&sleeps->row_by_hash, hash, index);
		VEC_PUSH(&sleeps->rows, (struct sleep_row){.key = key});
	}
	return &sleeps->rows.items[index];
}

static enum wait_cause cause_of(const struct trace *trace, const struct event *event, const struct system_call *syscall)
{
	uint32_t flags = event->kind == EVENT_OFF_CPU ? event->detail : 0;
	if (flags & OFF_CPU_PREEMPTED)
		return WAIT_PREEMPTED;
	if (!syscall->is_open)
		return flags & OFF_CPU_FAULT ? WAIT_FAULT : WAIT_UNKNOWN;
	if (syscall->lock == NO_INDEX)
		return WAIT_SYSCALL;
	return trace_lock_is_idle(trace, syscall->lock) ? WAIT_IDLE : WAIT_CONTENDED;
}

// The program's own wake of the lock names the waker where the kernel does not, and gives its stack.
static void add_lock_waker(const struct sleeps *sleeps, struct sleep_key *key, uint64_t since_ns)
{
	const struct last_wake *wake = &sleeps->wakes[key->lock];
	if (wake->time_ns <= since_ns)
		return;
	uint32_t tid = sleeps->trace->threads.items[wake->thread].tid;
	if (key->waker_tid == NO_INDEX || key->waker_tid == tid) {
		key->waker_tid = tid;
		key->waker_stack = wake->stack;
	}
}

// The waker may be in any traced process.
static uint32_t find_wakers_stack(const struct sleeps *sleeps, uint32_t tid, uint64_t time_ns)
{
	uint32_t thread = map_get(&sleeps->thread_by_tid, tid);
	for (uint32_t age = 0; thread != NO_INDEX && age < RECENT_CALLS; age++) {
		const struct sleeper *waker = &sleeps->sleepers[thread];
		const struct recent_call *call = &waker->recent[(waker->latest - age) % RECENT_CALLS];
		if (call->since_ns <= time_ns + CLOCK_TOLERANCE_NS)
			return time_ns - MIN(time_ns, CLOCK_TOLERANCE_NS) <= call->until_ns ? call->stack : 0;
	}
	return 0;
}

static const char *text_of(const struct trace *trace, uint64_t number_plus_one)
{
	return number_plus_one && number_plus_one <= trace->texts.count ? trace->texts.items[number_plus_one - 1]
									: NULL;
}

static struct queueing read_queueing(const struct trace *trace, const struct event *event)
{
	enum {
		FIELDS_BEFORE_CORES = 4
	};
	struct cursor more = event->more;
	for (unsigned i = 0; i < FIELDS_BEFORE_CORES; i++)
		cursor_uleb(&more);
	struct queueing queueing = {.is_throttled =
					    event->kind == EVENT_OFF_CPU && (event->detail & OFF_CPU_THROTTLED)};
	queueing.left_core_plus_one = (uint16_t)cursor_uleb(&more);
	queueing.core_plus_one = (uint16_t)cursor_uleb(&more);
	queueing.rival = text_of(trace, cursor_uleb(&more));
	return queueing;
}

// `more` is at the event's waker.
static struct sleep_key key_of(struct sleeps *sleeps, const struct event_context *now, struct cursor more,
			       uint64_t queued_ns)
{
	const struct trace *trace = sleeps->trace;
	const struct system_call *syscall = &sleeps->sleepers[now->thread].syscall;
	uint64_t tid_plus_one = cursor_uleb(&more);
	uint64_t name_plus_one = cursor_uleb(&more);
	struct sleep_key key = {
		.stack = syscall->is_open ? syscall->stack : stack_of_calls(sleeps, now),
		.cause = cause_of(trace, now->event, syscall),
		.lock = NO_INDEX,
		.call = NO_INDEX,
		.waker_tid = (uint32_t)tid_plus_one - 1,
		.waker_name = name_plus_one <= trace->texts.count ? (uint32_t)name_plus_one - 1 : NO_INDEX,
	};
	if (syscall->is_open && key.cause != WAIT_PREEMPTED) {
		key.lock = syscall->lock;
		key.call = syscall->name;
	}
	if (key.lock != NO_INDEX)
		add_lock_waker(sleeps, &key, syscall->since_ns);
	if (!key.waker_stack && queued_ns <= now->time_ns)
		key.waker_stack = find_wakers_stack(sleeps, key.waker_tid, now->time_ns - queued_ns);
	return key;
}

// `more` is at its start. Returns UINT64_MAX if the event does not say.
static uint64_t read_queued_ns(const struct event_context *now, struct cursor *more)
{
	uint64_t ns_plus_one = cursor_uleb(more);
	if (!ns_plus_one)
		return UINT64_MAX;
	// The time in the queue is a sleep's last part, so it is the first to fall outside a window.
	uint64_t ns = ns_plus_one - 1;
	uint64_t past_window_ns = now->event->time_ns - MIN(now->time_ns, now->event->time_ns);
	return MIN(ns - MIN(past_window_ns, ns), now->off_cpu_ns);
}

static void tell_listener(struct sleeps *sleeps, const struct event_context *now, const struct sleep_key *key,
			  uint64_t queued_ns)
{
	struct wait_listener *listener = sleeps->listener;
	struct wait wait = {
		.source = &sleep_wait_source,
		.task = now->task,
		.process = now->process,
		.thread = now->thread,
		.start_ns = now->time_ns - MIN(now->off_cpu_ns, now->time_ns),
		.end_ns = now->time_ns,
		.duration_ns = now->off_cpu_ns,
		.queued_ns = queued_ns,
		.cause = key->cause,
		.reason = key->call == NO_INDEX ? NULL : sleeps->trace->texts.items[key->call],
		.object = key->lock,
		.stack = {sleeps->frames.items, key->stack},
		.waker = {.tid = key->waker_tid,
			  .time_ns = now->time_ns,
			  .stack = {sleeps->frames.items, key->waker_stack},
			  .name = text_of(sleeps->trace, key->waker_name + 1)},
		.queueing = read_queueing(sleeps->trace, now->event),
		.tag = listener->tag ? listener->tag(listener, now) : 0,
	};
	if (queued_ns != UINT64_MAX)
		wait.waker.time_ns -= MIN(queued_ns, now->time_ns);
	else if (key->waker_stack)
		wait.waker.time_ns = MIN(sleeps->wakes[key->lock].time_ns, now->time_ns);
	if (!listener->hear(listener, &wait))
		sleeps->visitor.done = true;
}

static void add_sleep(struct sleeps *sleeps, const struct event_context *now)
{
	struct cursor more = now->event->more;
	uint64_t queued_ns = read_queued_ns(now, &more);
	struct sleep_key key = key_of(sleeps, now, more, queued_ns);
	struct sleep_row *row = row_for(sleeps, key);
	bool knows_queue = queued_ns != UINT64_MAX && row->queued_ns != UINT64_MAX;
	if (sleeps->sleepers[now->thread].syscall.is_open && !key.stack) {
		sleeps->stackless.count++;
		sleeps->stackless.ns += now->off_cpu_ns;
	}
	row->count++;
	row->ns += now->off_cpu_ns;
	row->max_ns = MAX(row->max_ns, now->off_cpu_ns);
	row->queued_ns = knows_queue ? row->queued_ns + queued_ns : UINT64_MAX;
	if (sleeps->listener)
		tell_listener(sleeps, now, &key, queued_ns);

	if (now->event->kind == EVENT_OFF_CPU && key.call != NO_INDEX && now->in_window) {
		uint64_t in_call_ns = now->time_ns - sleeps->sleepers[now->thread].syscall.since_ns;
		sleeps->outside_calls += now->event->value > in_call_ns + CLOCK_TOLERANCE_NS;
	}
}

uint32_t sleeps_late_stack(const struct trace *trace, const struct event *event)
{
	enum {
		FIELDS_BEFORE_STACK = 3
	};
	if (event->kind == EVENT_SYSCALL_END)
		return trace_stack_in(trace, event->value);
	if (event->kind != EVENT_OFF_CPU)
		return 0;
	struct cursor more = event->more;
	for (unsigned i = 0; i < FIELDS_BEFORE_STACK; i++)
		cursor_uleb(&more);
	return trace_stack_of(trace, cursor_uleb(&more));
}

static void note_recent_call(struct sleeps *sleeps, const struct event_context *now)
{
	const struct event *event = now->event;
	struct sleeper *sleeper = &sleeps->sleepers[now->thread];
	struct recent_call *latest = &sleeper->recent[sleeper->latest % RECENT_CALLS];
	bool wakes = event->kind == EVENT_LOCK && event->detail == LOCK_WAKES;
	if (event->kind == EVENT_SYSCALL_END && latest->until_ns == UINT64_MAX) {
		latest->until_ns = event->time_ns;
		latest->stack = sleeper->syscall.stack;
	}
	if (event->kind != EVENT_SYSCALL && !wakes)
		return;
	if (!sleeper->latest++)
		map_put(&sleeps->thread_by_tid, sleeps->trace->threads.items[now->thread].tid, now->thread);
	sleeper->recent[sleeper->latest % RECENT_CALLS] = (struct recent_call){
		.since_ns = event->time_ns,
		.until_ns = wakes ? event->time_ns + LONGEST_WAKE_NS : UINT64_MAX,
		.stack = trace_stack_in(sleeps->trace, event->value),
	};
}

static void on_event(struct call_visitor *visitor, const struct event_context *now)
{
	struct sleeps *sleeps = (struct sleeps *)visitor;
	const struct trace *trace = sleeps->trace;
	const struct event *event = now->event;
	struct system_call *syscall = &sleeps->sleepers[now->thread].syscall;
	if (syscall->is_open && !syscall->stack) {
		syscall->stack = sleeps_late_stack(trace, event);
		syscall->is_under |= syscall->stack && now->is_under;
	}
	bool is_under = syscall->is_open ? syscall->is_under : now->is_under;
	bool is_unchecked = syscall->is_open && event->kind == EVENT_SYSCALL_END && event->detail == SYSCALL_UNCHECKED;
	// Without a stack, it is not known either whether the call was under some function.
	if (is_unchecked && now->shown && now->in_window && (is_under || !syscall->stack)) {
		sleeps->unchecked.count++;
		sleeps->unchecked.ns += event->time_ns - MIN(syscall->since_ns, event->time_ns);
	}
	if (now->off_cpu_ns && now->shown && is_under)
		add_sleep(sleeps, now);
	note_recent_call(sleeps, now);

	uint32_t lock = trace_lock_in(trace, event->value);
	uint32_t stack = trace_stack_in(trace, event->value);
	if (event->kind == EVENT_SYSCALL)
		*syscall = (struct system_call){
			.is_open = true,
			.is_under = now->is_under,
			.stack = stack,
			.lock = lock,
			.name = event->detail < trace->texts.count ? event->detail : NO_INDEX,
			.since_ns = event->time_ns,
		};
	else if (event->kind != EVENT_OFF_CPU && event->kind != EVENT_STALL)
		syscall->is_open = false;
	if (event->kind == EVENT_LOCK && event->detail == LOCK_WAKES && lock != NO_INDEX)
		sleeps->wakes[lock] =
			(struct last_wake){.thread = now->thread, .stack = stack, .time_ns = event->time_ns};
}

static int compare_rows(const void *left, const void *right)
{
	const struct sleep_row *a = left;
	const struct sleep_row *b = right;
	return a->ns != b->ns ? COMPARE(b->ns, a->ns) : memcmp(&a->key, &b->key, sizeof(a->key));
}

static void finish(struct call_visitor *visitor, const struct walk_summary *summary)
{
	struct sleeps *sleeps = (struct sleeps *)visitor;
	sleeps->summary = *summary;
	VEC_SORT(&sleeps->rows, compare_rows);
}

struct call_visitor *sleeps_init(struct sleeps *sleeps, const struct trace *trace)
{
	*sleeps = (struct sleeps){
		.visitor = {.on_event = on_event, .finish = finish},
		.trace = trace,
		.sleepers = NEW_ARRAY(struct sleeper, trace->threads.count),
		.wakes = NEW_ARRAY(struct last_wake, trace_locks(trace)->count),
	};
	VEC_EACH(frame, &trace->frames)
		VEC_PUSH(&sleeps->frames, *frame);
	return &sleeps->visitor;
}

void sleeps_deinit(struct sleeps *sleeps)
{
	for (size_t i = 0; i < sleeps->trace->threads.count; i++)
		VEC_FREE(&sleeps->sleepers[i].calls);
	VEC_FREE(&sleeps->frames);
	VEC_FREE(&sleeps->rows);
	map_deinit(&sleeps->frame_by_key);
	map_deinit(&sleeps->row_by_hash);
	map_deinit(&sleeps->thread_by_tid);
	free(sleeps->sleepers);
	free(sleeps->wakes);
}

static bool has_sleeps(const struct trace *trace)
{
	return trace->start.features & RECORDED_SCHED;
}

static struct call_visitor *create_source(struct trace *trace, struct filter *filter, struct wait_listener *listener)
{
	(void)filter;
	struct sleeps *sleeps = NEW(struct sleeps);
	sleeps_init(sleeps, trace);
	sleeps->listener = listener;
	return &sleeps->visitor;
}

static void destroy_source(struct call_visitor *visitor)
{
	sleeps_deinit((struct sleeps *)visitor);
	free(visitor);
}

const struct wait_source sleep_wait_source = {
	.level = WAIT_LEVEL_KERNEL,
	.is_in = has_sleeps,
	.what = "time off the CPU",
	.time_name = "off_cpu",
	.create = create_source,
	.destroy = destroy_source,
	.name_object = lock_name,
};
