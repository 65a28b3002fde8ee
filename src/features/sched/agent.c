// Points that need the thread's stack: system calls that may sleep, and locks.
#include "features/sched/agent.h"

#include <linux/resource.h>

#include "agent/agent.h"
#include "features/sched/blocking_calls.h"
#include "unwind/rows.h"

// A stack is taken to be unbroken for this far beyond what is known of it.
enum {
	MAX_STACK_GAP = 1 << 20
};

static bool find_module(uint64_t pc, struct unwind_module *module)
{
	const struct stub_area_entry *area = agent_find_area(pc, true);
	if (area && area->unwind_table)
		*module = (struct unwind_module){area->code_start, area->code_size,
						 (const struct unwind_table *)(area->start + area->unwind_table)};
	return area && area->unwind_table;
}

// Only a page that the thread has not walked lately costs a system call.
static bool admit(struct agent_thread *thread, uint64_t address)
{
	uint64_t page = align_down(address, MACHINE_PAGE_SIZE);
	if (page - thread->stack_end > MAX_STACK_GAP && thread->stack_start - page > MAX_STACK_GAP)
		thread->stack_start = thread->stack_end = page;
	while (page < thread->stack_start && agent_can_read(thread->stack_start - MACHINE_PAGE_SIZE, 8))
		thread->stack_start -= MACHINE_PAGE_SIZE;
	if (page < thread->stack_start)
		thread->stack_start = thread->stack_end = page;
	while (page >= thread->stack_end && agent_can_read(thread->stack_end, 8))
		thread->stack_end += MACHINE_PAGE_SIZE;
	if (page >= thread->stack_end && agent_can_read(page, 8)) {
		thread->stack_start = page;
		thread->stack_end = page + MACHINE_PAGE_SIZE;
	}
	return page < thread->stack_end;
}

// Returns how many addresses it stored. All are return addresses, or one past an instruction.
static size_t capture_stack(struct agent_thread *thread, uint64_t pc, uint64_t *pcs)
{
	struct unwind_walk walk = {pc, thread->probe.sp, thread->probe.fp, true, .find_module = find_module};
	size_t count = 1;
	pcs[0] = pc + 1;
	for (unsigned tries = 0; tries < 2 * MAX_STACK_FRAMES; tries++) {
		walk.stack_start = thread->stack_start;
		walk.stack_end = thread->stack_end;
		count += unwind_callers(&walk, pcs + count, MAX_STACK_FRAMES - count);
		if (!walk.wanted || !admit(thread, walk.wanted))
			break;
	}
	return count;
}

static uint64_t count_sleeps(void)
{
	struct rusage usage;
	usage.ru_nvcsw = 0;
	machine_syscall(__NR_getrusage, RUSAGE_THREAD, (uint64_t)&usage, 0, 0, 0, 0);
	return (uint64_t)usage.ru_nvcsw;
}

// `values` has room for the count of sleeps and the stack.
static void write_with_stack(struct agent_thread *thread, enum point_id point, uint64_t *values, size_t count,
			     uint64_t pc)
{
	uint64_t start = agent_now();
	uint32_t sp = (uint32_t)thread->probe.sp;
	size_t numbers = count + (point == POINT_SYSCALL), frames = capture_stack(thread, pc, values + numbers);
	// Waiting for the recorder is a sleep too, so it must be over before they are counted.
	events_reserve(thread, sp, numbers + frames + 2);
	if (point == POINT_SYSCALL)
		values[count] = count_sleeps();
	events_note_stall(thread, MAX(start, thread->stalled_until), sp);
	events_write_values(thread, WORD(WORD_POINT, point), sp, values, numbers + frames);
}

// A handler's system calls nest in the one that it interrupted. Each has a bit, which says whether it is followed.
static void push_syscall(struct agent_thread *thread, bool followed)
{
	thread->open_syscalls = thread->open_syscalls << 1 | followed;
}

static void end_syscall(struct agent_thread *thread, uint64_t result)
{
	bool followed = thread->open_syscalls & 1;
	thread->open_syscalls >>= 1;
	if (followed)
		events_write_values(thread, WORD(WORD_POINT, POINT_SYSCALL_END), (uint32_t)thread->probe.sp,
				    (const uint64_t[]){result, count_sleeps()}, 2);
}

void waits_serve(struct agent_thread *thread, uint32_t word, size_t count, uint64_t pc)
{
	enum point_id point = WORD_DETAIL(word);
	uint32_t number = (uint32_t)thread->probe.values[0];
	if (point == POINT_SYSCALL_END) {
		end_syscall(thread, thread->probe.values[0]);
		return;
	}
	bool is_wanted = point != POINT_SYSCALL || syscall_can_block(number);
	if (point == POINT_SYSCALL && number != __NR_rt_sigreturn)
		push_syscall(thread, is_wanted);
	if (!is_wanted)
		return;
	uint64_t values[POINT_MAX_VALUES + MAX_STACK_FRAMES];
	for (size_t i = 0; i < count; i++)
		values[i] = thread->probe.values[i];
	write_with_stack(thread, point, values, count, pc);
}

void waits_note_signal(struct agent_thread *thread)
{
	if (thread->open_syscalls & 1)
		events_write(thread, WORD(WORD_POINT, POINT_SYSCALL_SIGNAL), (uint32_t)thread->probe.sp,
			     &(uint64_t){count_sleeps()});
}

void waits_begin_spawn(struct agent_thread *thread, uint64_t number, bool waits, uint64_t pc)
{
	struct unwind_module module;
	// Only `record --sched` gives modules their tables.
	bool followed = waits && find_module(pc, &module);
	push_syscall(thread, followed);
	if (!followed)
		return;
	uint64_t values[POINT_MAX_VALUES + MAX_STACK_FRAMES];
	values[0] = number;
	values[1] = values[2] = 0;
	write_with_stack(thread, POINT_SYSCALL, values, 3, pc);
}

void waits_end_spawn(struct agent_thread *thread)
{
	end_syscall(thread, 0);
}
