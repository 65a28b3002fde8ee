// Agent code: notes where each system call that may sleep is made, and how often the thread has slept around it.

#include "agent/arch.h"
#include "agent/events.h"
#include "agent/stack.h"
#include "features/agent_table.h"
#include "features/sched/blocking_calls.h"
#include "features/sched/point_ids.h"
#include <linux/resource.h>
#include <linux/sched.h>

struct sched_thread {
	// A handler's system calls nest in the one that it interrupted. Each has a bit, which says whether it is
	// followed.
	uint32_t open_syscalls;
};

DEFINE_THREAD_STATE(FEATURE_SCHED, sched_thread)

static uint64_t count_sleeps(void)
{
	struct rusage usage;
	usage.ru_nvcsw = 0;
	machine_syscall(__NR_getrusage, RUSAGE_THREAD, (uint64_t)&usage, 0, 0, 0, 0);
	return (uint64_t)usage.ru_nvcsw;
}

static void push_syscall(struct agent_thread *thread, bool followed)
{
	state_of(thread)->open_syscalls = state_of(thread)->open_syscalls << 1 | followed;
}

static bool is_in_followed_syscall(struct agent_thread *thread)
{
	return state_of(thread)->open_syscalls & 1;
}

static void write_syscall(struct agent_thread *thread, uint64_t number, uint64_t first, uint64_t second)
{
	uint64_t start = agent_now();
	uint32_t sp = (uint32_t)thread->probe.sp;
	uint64_t values[SYSCALL_VALUE_COUNT + MAX_STACK_FRAMES];
	values[SYSCALL_NUMBER] = number;
	values[SYSCALL_FIRST_ARGUMENT] = first;
	values[SYSCALL_SECOND_ARGUMENT] = second;
	size_t count = SYSCALL_VALUE_COUNT + stack_capture(thread, values + SYSCALL_VALUE_COUNT);
	// Waiting for the recorder is a sleep too, so it must be over before they are counted.
	events_reserve(thread, sp, count + STALL_SLOTS);
	values[SYSCALL_SLEEPS] = count_sleeps();
	events_note_stall(thread, MAX(start, thread->stalled_until), sp);
	events_write_values(thread, POINT_WORD(POINT_SYSCALL, 0), sp, values, count);
}

static void end_syscall(struct agent_thread *thread, uint64_t result)
{
	bool followed = is_in_followed_syscall(thread);
	state_of(thread)->open_syscalls >>= 1;
	if (!followed)
		return;
	const uint64_t values[] = {result, count_sleeps()};
	events_write_values(thread, POINT_WORD(POINT_SYSCALL_END, 0), (uint32_t)thread->probe.sp, values,
			    ARRAY_SIZE(values));
}

static void serve(struct agent_thread *thread, uint32_t word, size_t count)
{
	(void)count;
	const uint64_t *values = thread->probe.values;
	if (point_id(word) == POINT_SYSCALL_END) {
		end_syscall(thread, values[0]);
		return;
	}
	uint32_t number = (uint32_t)values[SYSCALL_NUMBER];
	bool followed = syscall_can_block(number);
	if (number != __NR_rt_sigreturn)
		push_syscall(thread, followed);
	if (followed)
		write_syscall(thread, values[SYSCALL_NUMBER], values[SYSCALL_FIRST_ARGUMENT],
			      values[SYSCALL_SECOND_ARGUMENT]);
}

static bool see_signal(struct agent_thread *thread, const struct arrived_signal *signal)
{
	if (is_in_followed_syscall(thread))
		events_write(thread, POINT_WORD(POINT_SYSCALL_SIGNAL, 0), (uint32_t)signal->sp,
			     &(uint64_t){count_sleeps()});
	return false;
}

// After a vfork, the parent sleeps until the child execs or ends.
static void begin_spawn(struct agent_thread *parent, struct agent_thread *child, uint64_t number)
{
	// Only `record --sched` gives modules their tables.
	bool followed = (child->clone_flags & CLONE_VFORK) && stack_can_unwind(gate_original_pc(&parent->probe));
	push_syscall(parent, followed);
	if (followed)
		write_syscall(parent, number, 0, 0);
}

static void end_spawn(struct agent_thread *parent)
{
	end_syscall(parent, 0);
}

void sched_plug_into_agent(struct agent_hooks *hooks)
{
	hooks->serve = serve;
	hooks->begin_spawn = begin_spawn;
	hooks->end_spawn = end_spawn;
	hooks->see_signal = see_signal;
}
