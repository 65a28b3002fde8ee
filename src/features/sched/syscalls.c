#include "features/sched/syscalls.h"

#include "capture/stacks.h"
#include "features/locks/futexes.h"
#include "features/locks/numbering.h"
#include "features/sched/arch.h"
#include "features/sched/point_ids.h"
#include <linux/futex.h>

enum {
	MAX_NESTED_SYSCALLS = 8,
	SMALLEST_SIGNAL_FRAME = 512,
	LARGEST_STACK = 8 << 20,
	MAX_SYSCALL_NUMBER = 1024,
};

struct open_syscall {
	uint32_t sp;
	uint32_t name, stack; // as in its EVENT_SYSCALL
	struct lock_handle lock;
	uint64_t sleeps; // of the thread, as it began
	bool recorded;
	bool interrupted; // the trace shows it ended by a signal, but the kernel may restart it
};

// A signal's handler may make one within another.
struct syscall_thread {
	struct open_syscall syscalls[MAX_NESTED_SYSCALLS];
	uint32_t syscall_count;
};

static struct syscall_thread *thread_of(const struct transcriber *at)
{
	return FEATURE_STATE(at->thread, FEATURE_SCHED, syscall_thread);
}

bool syscalls_are_open(const struct transcriber *at)
{
	return thread_of(at)->syscall_count > 0;
}

static uint32_t text_of_syscall(struct sink *sink, uint32_t number)
{
	if (syscall_name(number))
		return dictionary_text(&sink->dictionary, syscall_name(number));
	AUTO_FREE char *name = number < MAX_SYSCALL_NUMBER ? must_format("syscall_%u", number) : NULL;
	return dictionary_text(&sink->dictionary, name ? name : "unknown");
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

static void begin_syscall(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	struct syscall_thread *thread = thread_of(at);
	struct callers callers = {
		.code = at->code,
		.pcs = point.values + SYSCALL_VALUE_COUNT,
		.count = point.count - SYSCALL_VALUE_COUNT,
	};
	callers.stack = stacks_number(at->sink, at->code, callers.pcs, callers.count);
	uint32_t number = (uint32_t)point.values[SYSCALL_NUMBER];
	uint64_t futex = point.values[SYSCALL_FIRST_ARGUMENT];
	bool only_wakes = number == __NR_futex && !futex_waits(point.values[SYSCALL_SECOND_ARGUMENT]);

	drop_abandoned_syscalls(thread, point.sp);
	struct open_syscall *open = &thread->syscalls[thread->syscall_count++];
	*open = (struct open_syscall){
		.sp = point.sp,
		.stack = callers.stack,
		.sleeps = point.values[SYSCALL_SLEEPS],
		.recorded = !only_wakes,
	};
	if (only_wakes) {
		futex_translate_wake(at, futex, callers, event);
		return;
	}
	open->name = text_of_syscall(at->sink, number);
	open->lock = locks_hold(at, number == __NR_futex ? futex_waited_for(at, futex, callers) : NO_INDEX);
	event->kind = EVENT_SYSCALL;
	event->detail = open->name;
	event->value = OBJECT_AND_STACK(open->lock.lock, open->stack);
}

bool syscalls_restart(const struct transcriber *at, struct point_event *event)
{
	struct open_syscall *open = innermost_syscall(thread_of(at));
	if (!open || !open->interrupted || !open->recorded)
		return false;
	open->interrupted = false;
	// During a long wait, a flight recorder may have given the lock's number to another.
	open->lock.lock = locks_recall(at, open->lock);
	event->kind = EVENT_SYSCALL;
	event->detail = open->name;
	event->value = OBJECT_AND_STACK(open->lock.lock, open->stack);
	return true;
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

// Ends the innermost one as far as the trace goes, by its return or by a signal.
static void break_off_syscall(const struct transcriber *at, uint64_t sleeps, struct point_event *event)
{
	struct open_syscall *open = innermost_syscall(thread_of(at));
	uint64_t slept = sleeps - MIN(open->sleeps, sleeps);
	if (slept)
		syscalls_restart(at, &at->thread->preceding);
	event->kind = open->recorded && !open->interrupted ? EVENT_SYSCALL_END : EVENT_PROBE;
	event->value = slept > 0;
	open->interrupted = true;
	// These sleeps are accounted for, in it and in the calls around it.
	discount_sleeps(thread_of(at), slept);
}

static void end_syscall(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	struct syscall_thread *thread = thread_of(at);
	for (uint32_t count = thread->syscall_count; count > 0; count--) {
		if (thread->syscalls[count - 1].sp != point.sp)
			continue;
		thread->syscall_count = count;
		break_off_syscall(at, point.values[1], event);
		thread->syscall_count--;
		return;
	}
}

bool syscalls_translate(const struct transcriber *at, struct raw_point point, struct point_event *event)
{
	if (point.id == POINT_SYSCALL && point.count > SYSCALL_VALUE_COUNT) {
		begin_syscall(at, point, event);
		return true;
	}
	if (point.id == POINT_SYSCALL_END && point.count >= 2) {
		end_syscall(at, point, event);
		return true;
	}
	if (point.id != POINT_SYSCALL_SIGNAL || !point.count)
		return false;
	if (syscalls_are_open(at))
		break_off_syscall(at, point.values[0], event);
	return true;
}
