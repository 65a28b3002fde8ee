#include "features/sched/syscalls.h"

#include "capture/stacks.h"
#include "capture/standing.h"
#include "features/locks/futexes.h"
#include "features/locks/numbering.h"
#include "features/python/stack.h"
#include "features/sched/arch.h"
#include "features/sched/listener.h"
#include "features/sched/point_ids.h"
#include "protocol/blocking_calls.h"
#include <linux/futex.h>

enum {
	MAX_NESTED_SYSCALLS = 8,
	SMALLEST_SIGNAL_FRAME = 512,
	LARGEST_STACK = 8 << 20,
	MAX_SYSCALL_NUMBER = 1024,
	// Leaving the CPU and being woken takes longer.
	SHORTEST_SLEEP_NS = 1000,
	LIKELY_SLEEP_NS = 20000,
};

struct open_syscall {
	uint32_t sp;
	uint32_t name, stack; // as in its EVENT_SYSCALL
	struct lock_handle lock;
	uint64_t mutex;  // the futex of one that it waits for, or 0
	uint64_t sleeps; // of the thread, as it began
	bool recorded;
	bool is_quick; // the agent has not seen it yet, so `sleeps` is not known
	bool stack_is_late;
	bool has_slept;   // by the kernel's events
	bool interrupted; // the trace shows it ended by a signal, but the kernel may restart it
};

struct known_name {
	uint32_t number, text_plus_one;
};

// A signal's handler may make one within another.
struct syscall_thread {
	struct open_syscall syscalls[MAX_NESTED_SYSCALLS];
	uint32_t syscall_count;
	struct known_name names[16]; // of its latest calls
	bool was_join;               // the one that began last
};

static struct syscall_thread *thread_of(const struct transcriber *at)
{
	return FEATURE_STATE(at->thread, FEATURE_SCHED, syscall_thread);
}

bool syscalls_are_open(const struct transcriber *at)
{
	return thread_of(at)->syscall_count > 0;
}

bool syscalls_last_was_join(const struct transcriber *at)
{
	return thread_of(at)->was_join;
}

static uint32_t find_text_of_syscall(struct sink *sink, uint32_t number)
{
	if (syscall_name(number))
		return dictionary_text(&sink->dictionary, syscall_name(number));
	AUTO_FREE char *name = number < MAX_SYSCALL_NUMBER ? must_format("syscall_%u", number) : NULL;
	return dictionary_text(&sink->dictionary, name ? name : "unknown");
}

static uint32_t text_of_syscall(const struct transcriber *at, uint32_t number)
{
	struct syscall_thread *thread = thread_of(at);
	struct known_name *known = &thread->names[number % ARRAY_SIZE(thread->names)];
	if (!known->text_plus_one || known->number != number)
		*known = (struct known_name){.number = number,
					     .text_plus_one = find_text_of_syscall(at->sink, number) + 1};
	return known->text_plus_one - 1;
}

static struct open_syscall *innermost_syscall(struct syscall_thread *thread)
{
	return thread->syscall_count ? &thread->syscalls[thread->syscall_count - 1] : NULL;
}

// Only a handler can make a system call within another, and its frame lies well below, or on another stack.
static void drop_abandoned_syscalls(struct syscall_thread *thread, uint32_t sp)
{
	for (; thread->syscall_count; thread->syscall_count--) {
		uint32_t rise = sp + SMALLEST_SIGNAL_FRAME - innermost_syscall(thread)->sp;
		if (rise >= LARGEST_STACK && thread->syscall_count < MAX_NESTED_SYSCALLS)
			return;
	}
}

static bool futex_waits(uint64_t operation)
{
	uint32_t command = (uint32_t)operation & FUTEX_CMD_MASK;
	return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
	       command == FUTEX_WAIT_REQUEUE_PI || command == FUTEX_LOCK_PI2;
}

// What a point says of a call as it begins.
struct call_start {
	uint32_t sp, number;
	uint64_t first_argument, second_argument;
	uint64_t sleeps, ticks;
	struct callers callers; // none for a quick call
};

static bool only_wakes(const struct call_start *start)
{
	return start->number == __NR_futex && !futex_waits(start->second_argument);
}

// `packed` is the `sp` of the value's slot.
static struct call_start quick_start(const struct transcriber *at, uint32_t sp, uint64_t ticks, uint64_t value,
				     uint32_t packed)
{
	return (struct call_start){
		.sp = sp,
		.ticks = ticks,
		.number = (uint16_t)packed,
		.first_argument = value,
		.second_argument = packed >> 16,
		.callers = {.code = at->code},
	};
}

static struct callers number_callers(const struct transcriber *at, const uint64_t *values, size_t count)
{
	struct raw_stack raw = python_split_values(values, count);
	return (struct callers){
		.code = at->code,
		.pcs = raw.pcs,
		.count = raw.count,
		.stack = stacks_number_woven(at->sink, at->code, &raw),
	};
}

static struct call_start followed_start(const struct transcriber *at, struct raw_point point)
{
	return (struct call_start){
		.sp = point.sp,
		.ticks = point.ticks,
		.number = (uint32_t)point.values[SYSCALL_NUMBER],
		.first_argument = point.values[SYSCALL_FIRST_ARGUMENT],
		.second_argument = point.values[SYSCALL_SECOND_ARGUMENT],
		.sleeps = point.values[SYSCALL_SLEEPS],
		.callers = number_callers(at, point.values + SYSCALL_VALUE_COUNT, point.count - SYSCALL_VALUE_COUNT),
	};
}

static void describe_start(const struct open_syscall *open, struct point_event *event)
{
	event->kind = EVENT_SYSCALL;
	event->detail = open->name;
	event->value = OBJECT_AND_STACK(open->lock.lock, open->stack);
}

static void tell_of_start(const struct transcriber *at, const struct call_start *start, uint32_t lock)
{
	struct syscall_listener *listener = sched_listener(at->sink);
	if (!listener)
		return;
	struct heard_syscall heard = {
		.number = start->number,
		.sp = start->sp,
		.time_ns = clock_time_ns(&at->sink->clock, start->ticks),
		.lock = lock,
		.callers = start->callers,
	};
	listener->begin(listener, at, &heard);
}

static void tell_of_end(const struct transcriber *at, uint64_t ticks, bool has_slept)
{
	struct syscall_listener *listener = sched_listener(at->sink);
	if (listener)
		listener->end(listener, at, clock_time_ns(&at->sink->clock, ticks), has_slept);
}

static void begin_syscall(const struct transcriber *at, struct call_start start, struct point_event *event)
{
	struct syscall_thread *thread = thread_of(at);
	bool is_quick = !start.callers.count;
	if (is_quick && !syscall_can_block(start.number))
		return;
	drop_abandoned_syscalls(thread, start.sp);
	struct open_syscall *open = &thread->syscalls[thread->syscall_count++];
	*open = (struct open_syscall){
		.sp = start.sp,
		.stack = start.callers.stack,
		.sleeps = start.sleeps,
		.recorded = !only_wakes(&start),
		.is_quick = is_quick,
	};
	thread->was_join = false;
	if (!open->recorded) {
		futex_translate_wake(at, start.first_argument, start.callers, event);
		return;
	}
	bool is_futex = start.number == __NR_futex;
	open->name = text_of_syscall(at, start.number);
	open->lock = locks_hold(at, is_futex ? futex_waited_for(at, start.first_argument, start.callers) : NO_INDEX);
	enum lock_kind kind = open->lock.lock == NO_INDEX ? LOCK_FUTEX : locks_kind(at, open->lock.lock);
	thread->was_join = kind == LOCK_JOIN;
	open->mutex = kind == LOCK_MUTEX ? start.first_argument : 0;
	if (thread->syscall_count == 1)
		tell_of_start(at, &start, open->lock.lock);
	describe_start(open, event);
}

// Returns true, and its new beginning, if a signal has interrupted the innermost call.
static bool restart(const struct transcriber *at, struct point_event *event)
{
	struct open_syscall *open = innermost_syscall(thread_of(at));
	if (!open || !open->interrupted || !open->recorded)
		return false;
	open->interrupted = open->stack_is_late = false;
	// During a long wait, a flight recorder may have given the lock's number to another.
	open->lock.lock = locks_recall(at, open->lock);
	describe_start(open, event);
	return true;
}

bool syscalls_note_sleep(const struct transcriber *at, struct point_event *event)
{
	struct open_syscall *open = innermost_syscall(thread_of(at));
	if (open)
		open->has_slept = true;
	return restart(at, event);
}

static void discount_sleeps(struct syscall_thread *thread, uint64_t sleeps)
{
	for (uint32_t i = 0; i < thread->syscall_count; i++)
		thread->syscalls[i].sleeps += sleeps;
}

void syscalls_discount_sleep(const struct transcriber *at)
{
	discount_sleeps(thread_of(at), 1);
}

// The innermost call if it is a quick one at this stack pointer; else NULL.
static struct open_syscall *quick_syscall_at(const struct transcriber *at, uint32_t sp)
{
	struct open_syscall *open = innermost_syscall(thread_of(at));
	return open && open->is_quick && open->sp == sp ? open : NULL;
}

bool syscalls_await_stack(const struct transcriber *at)
{
	const struct open_syscall *open = innermost_syscall(thread_of(at));
	return open && open->is_quick;
}

void syscalls_foresee(const struct transcriber *at, uint32_t word, uint32_t sp)
{
	const struct thread_transcript *thread = at->thread;
	struct open_syscall *open = quick_syscall_at(at, sp);
	bool is_late = word == POINT_WORD(POINT_LATE_END, 0) || word == POINT_WORD(POINT_LATE_SIGNAL, 0);
	if (!open || !is_late || open->stack || thread->value_count <= LATE_VALUE_COUNT)
		return;
	open->stack =
		number_callers(at, thread->values + LATE_VALUE_COUNT, thread->value_count - LATE_VALUE_COUNT).stack;
	open->stack_is_late = true;
}

uint32_t syscalls_late_stack(const struct transcriber *at)
{
	const struct open_syscall *open = innermost_syscall(thread_of(at));
	return open && open->stack_is_late && !open->interrupted ? open->stack : 0;
}

uint32_t syscalls_find_holder(const struct transcriber *at)
{
	const struct open_syscall *open = innermost_syscall(thread_of(at));
	return open && open->mutex && !open->interrupted ? futex_find_holder(at, open->mutex) : 0;
}

static uint32_t number_standing(const struct transcriber *at, struct standing *standing, uint32_t sp)
{
	uint64_t values[MAX_EVENT_VALUES];
	size_t count = standing_stack(standing, at, sp, python_extend_standing, values);
	return number_callers(at, values, count).stack;
}

void syscalls_add_standing(const struct transcriber *at, struct standing *standing)
{
	const struct open_syscall *innermost = innermost_syscall(thread_of(at));
	if (!innermost || !innermost->recorded || innermost->interrupted)
		return;
	struct open_syscall open = *innermost;
	open.lock.lock = locks_recall(at, open.lock);
	if (!open.stack)
		open.stack = number_standing(at, standing, open.sp);
	struct point_event event = {.kind = EVENT_HOLDER,
				    .detail = open.lock.lock,
				    .sp = at->thread->sp,
				    .value = syscalls_find_holder(at)};
	if (event.value && open.lock.lock != NO_INDEX)
		transcript_add_alone(at, &event, at->thread->time_ns);
	describe_start(&open, &event);
	transcript_add_alone(at, &event, at->thread->time_ns);
}

enum verdict {
	DID_NOT_SLEEP,
	SLEPT,
	MAY_HAVE_SLEPT,
};

// Ends the innermost one as far as the trace goes, by its return or by a signal.
static void break_off(const struct transcriber *at, enum verdict verdict, struct point_event *event)
{
	struct open_syscall *open = innermost_syscall(thread_of(at));
	event->kind = open->recorded && !open->interrupted ? EVENT_SYSCALL_END : EVENT_PROBE;
	if (event->kind == EVENT_SYSCALL_END && verdict == MAY_HAVE_SLEPT)
		event->detail = SYSCALL_UNCHECKED;
	event->value = verdict == SLEPT ? (uint64_t)syscalls_late_stack(at) << 32 | 1 : 0;
	open->interrupted = true;
	open->is_quick = open->has_slept = false;
}

static void break_off_followed(const struct transcriber *at, uint64_t sleeps, struct point_event *event)
{
	struct open_syscall *open = innermost_syscall(thread_of(at));
	uint64_t slept = sleeps - MIN(open->sleeps, sleeps);
	if (slept)
		restart(at, &at->thread->preceding);
	break_off(at, slept ? SLEPT : DID_NOT_SLEEP, event);
	// These sleeps are accounted for, in it and in the calls around it.
	discount_sleeps(thread_of(at), slept);
}

// `late` is a late point's values, or NULL.
static enum verdict judge_quick(const struct transcriber *at, const struct open_syscall *open, const uint64_t *late)
{
	if (at->sink->kernel)
		return open->has_slept ? SLEPT : DID_NOT_SLEEP;
	if (!late)
		return MAY_HAVE_SLEPT;
	if (!late[LATE_NEW_SLEEPS])
		return DID_NOT_SLEEP;
	// Those sleeps may have been in earlier calls, unless the thread cannot have run for all of this one.
	return late[LATE_CPU_NS] < clock_duration_ns(&at->sink->clock, late[LATE_TICKS]) ? SLEPT : MAY_HAVE_SLEPT;
}

// Drops the calls within the one at this stack pointer. Returns that, or NULL.
static struct open_syscall *return_to(struct syscall_thread *thread, uint32_t sp)
{
	for (uint32_t count = thread->syscall_count; count > 0; count--) {
		if (thread->syscalls[count - 1].sp != sp)
			continue;
		thread->syscall_count = count;
		return innermost_syscall(thread);
	}
	return NULL;
}

// For any of the three points that end a call.
static void end_syscall(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	struct syscall_thread *thread = thread_of(at);
	struct open_syscall *open = return_to(thread, point.sp);
	if (!open)
		return;
	syscalls_foresee(at, POINT_WORD(point.id, 0), point.sp);
	if (point.id == POINT_SYSCALL_END && !open->is_quick)
		break_off_followed(at, point.values[0], event);
	else
		break_off(at, judge_quick(at, open, point.id == POINT_LATE_END ? point.values : NULL), event);
	if (!--thread->syscall_count && open->recorded)
		tell_of_end(at, point.ticks, event->value || event->detail == SYSCALL_UNCHECKED);
}

// From here the agent follows the call. The signal may also have come just before or after it.
static void interrupt_quick(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	struct open_syscall *open = quick_syscall_at(at, point.sp);
	if (!open)
		return;
	syscalls_foresee(at, POINT_WORD(point.id, 0), point.sp);
	break_off(at, judge_quick(at, open, point.values), event);
	open->sleeps = point.values[LATE_SLEEPS];
}

static bool is_point(uint32_t word, uint32_t id)
{
	return WORD_KIND(word) == WORD_POINT && point_id(word) == id;
}

// The slots follow a quick call's beginning. If they are a late end, returns how many that has, and its values.
static size_t read_late_end(const volatile struct slot *slots, size_t count, uint64_t values[MAX_EVENT_VALUES])
{
	size_t at = 0;
	for (; at < MIN(count, MAX_EVENT_VALUES) && slots[at].word == WORD_VALUE; at++)
		values[at] = slots[at].ticks;
	return at > LATE_VALUE_COUNT && at < count && is_point(slots[at].word, POINT_LATE_END) ? at + 1 : 0;
}

// A wake that has woken someone takes long. Its event must come before the wait ends, so it is at the call's beginning.
// Returns how many of the slots after that it has used.
static size_t transcribe_late_wake(const struct transcriber *at, uint64_t futex, uint64_t time_ns,
				   const volatile struct slot *slots, size_t count)
{
	uint64_t values[MAX_EVENT_VALUES];
	size_t used = read_late_end(slots, count, values);
	if (!used)
		return 0;
	struct point_event event = {.kind = EVENT_PROBE, .sp = at->thread->sp};
	futex_translate_wake(at, futex, number_callers(at, values + LATE_VALUE_COUNT, used - 1 - LATE_VALUE_COUNT),
			     &event);
	transcript_add(at, &event, time_ns);
	return used;
}

static void add_unchecked(const struct transcriber *at, uint32_t number, uint64_t start_ns, uint64_t end_ns)
{
	struct point_event start = {
		.kind = EVENT_SYSCALL,
		.detail = text_of_syscall(at, number),
		.sp = at->thread->sp,
		.value = OBJECT_AND_STACK(NO_INDEX, 0),
	};
	struct point_event end = {.kind = EVENT_SYSCALL_END, .detail = SYSCALL_UNCHECKED, .sp = at->thread->sp};
	transcript_add(at, &start, start_ns);
	transcript_add(at, &end, end_ns);
}

// The slots start with a quick call's two. Returns how many it has used, or 0.
static size_t transcribe_quick_call(const struct transcriber *at, const volatile struct slot *slots, size_t count)
{
	const struct clock *clock = &at->sink->clock;
	struct call_start start = quick_start(at, slots[1].sp, slots[1].ticks, slots[0].ticks, slots[0].sp);
	uint64_t start_ns = clock_time_ns(clock, slots[1].ticks);
	if (only_wakes(&start)) {
		size_t used = transcribe_late_wake(at, start.first_argument, start_ns, slots + 2, count - 2);
		return used ? 2 + used : 0;
	}
	if (start.number == __NR_futex || !is_point(slots[2].word, POINT_QUICK_SYSCALL_END))
		return 0;

	// If the kernel had told of a switch, the slots would end there.
	uint64_t end_ns = clock_time_ns(clock, slots[2].ticks);
	if (!at->sink->kernel && end_ns - start_ns >= SHORTEST_SLEEP_NS && syscall_can_block(start.number))
		add_unchecked(at, start.number, start_ns, end_ns);
	if (sched_listener(at->sink) && !syscalls_are_open(at)) {
		tell_of_start(at, &start, NO_INDEX);
		tell_of_end(at, slots[2].ticks, !at->sink->kernel && end_ns - start_ns >= LIKELY_SLEEP_NS);
	}
	return 3;
}

// A quick_path, which leaves out the calls that did not sleep.
static size_t transcribe_quick_calls(const struct transcriber *at, const volatile struct slot *slots, size_t count)
{
	size_t done = 0;
	while (done + 3 <= count && slots[done].word == WORD_VALUE &&
	       is_point(slots[done + 1].word, POINT_QUICK_SYSCALL)) {
		size_t used = transcribe_quick_call(at, slots + done, count - done);
		if (!used)
			break;
		done += used;
	}
	return done;
}

static size_t fewest_values(uint32_t id)
{
	switch (id) {
	case POINT_SYSCALL:
		return SYSCALL_VALUE_COUNT + 1;
	case POINT_LATE_END:
	case POINT_LATE_SIGNAL:
		return LATE_VALUE_COUNT + 1;
	default:
		return id != POINT_QUICK_SYSCALL_END;
	}
}

bool syscalls_translate(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	if (point.count < fewest_values(point.id))
		return false;
	switch (point.id) {
	case POINT_SYSCALL:
		begin_syscall(at, followed_start(at, point), event);
		return true;
	case POINT_QUICK_SYSCALL:
		begin_syscall(at, quick_start(at, point.sp, point.ticks, point.values[0], at->thread->value_sp), event);
		sink_use_quick_path(at->sink, transcribe_quick_calls);
		return true;
	case POINT_SYSCALL_END:
	case POINT_QUICK_SYSCALL_END:
	case POINT_LATE_END:
		end_syscall(at, point, event);
		return true;
	case POINT_SYSCALL_SIGNAL:
		if (syscalls_are_open(at))
			break_off_followed(at, point.values[0], event);
		return true;
	case POINT_LATE_SIGNAL:
		interrupt_quick(at, point, event);
		return true;
	default:
		return false;
	}
}
