// Agent code: notes where each system call that may sleep is made, and how often the thread has slept around it.

#include "features/python/agent.h"
#include "agent/arch.h"
#include "agent/events.h"
#include "agent/guard.h"
#include "agent/stack.h"
#include "features/agent_table.h"
#include "features/sched/agent_arch.h"
#include "features/sched/agent_channels.h"
#include "features/sched/agent_thread.h"
#include "features/sched/point_ids.h"
#include "protocol/blocking_calls.h"
#include <linux/resource.h>
#include <linux/sched.h>
#include <linux/time.h>

enum {
	END_SLOTS = 2,
	MOST_STACK_VALUES = MAX_STACK_FRAMES + PYTHON_WORDS_OF_WAIT,
};

_Static_assert(SYSCALL_VALUE_COUNT + LATE_VALUE_COUNT + MOST_STACK_VALUES <= MAX_EVENT_VALUES, "they must fit");

// What a visit costs, in ticks. To measure that would leave out the gate, and take in any preemption.
enum {
	VISIT_TICKS = 4000,
	FRAME_TICKS = 100,
	// So much may be spent at once, so that a program that makes few calls has all of them followed.
	BURST_TICKS = 2048 * VISIT_TICKS,
	TICKS_PER_NS = 3, // roughly
	// Time repays this much more slowly than CPU time does. Without it, a process that mostly sleeps would soon
	// have no stacks at all.
	IDLE_SLOWNESS = 16,
};

// Under a budget, all of a process's threads draw on one account. This is the CPU time in ticks that they must use to
// have earned what they have spent. Threads that change it together may lose one change, which makes little odds.
static _Atomic uint64_t debt, charged_at;
static _Atomic uint32_t thrift; // 0 without a budget

DEFINE_THREAD_STATE(FEATURE_SCHED, sched_thread)

static uint64_t read_cpu_ns(void)
{
	struct __kernel_timespec used = {0};
	machine_syscall(__NR_clock_gettime, CLOCK_THREAD_CPUTIME_ID, (uint64_t)&used, 0, 0, 0, 0);
	return (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
}

// `ran_ns` is CPU time of the thread's that has not been credited yet.
static void charge_visit(struct agent_thread *thread, size_t frames, uint64_t ran_ns)
{
	uint64_t rate = atomic_load_explicit(&thrift, memory_order_relaxed);
	if (!rate)
		return;
	uint64_t now = agent_now();
	uint64_t elapsed = now - MIN(atomic_exchange_explicit(&charged_at, now, memory_order_relaxed), now);
	uint64_t earned = ran_ns * TICKS_PER_NS + elapsed / IDLE_SLOWNESS;
	uint64_t owed = atomic_load_explicit(&debt, memory_order_relaxed);
	owed = owed - MIN(earned, owed) + (VISIT_TICKS + frames * FRAME_TICKS) * rate;
	atomic_store_explicit(&debt, owed, memory_order_relaxed);
	// If the thread runs for less than that, it comes back in debt and is then kept away for longer.
	thread->probe.visit_due = now + owed - MIN(BURST_TICKS * rate, now + owed);
}

static uint64_t count_sleeps(void)
{
	struct rusage usage;
	usage.ru_nvcsw = 0;
	machine_syscall(__NR_getrusage, RUSAGE_THREAD, (uint64_t)&usage, 0, 0, 0, 0);
	return (uint64_t)usage.ru_nvcsw;
}

static void push_syscall(struct agent_thread *thread, bool followed, uint64_t number)
{
	state_of(thread)->numbers = state_of(thread)->numbers << NUMBER_BITS | (uint16_t)number;
	state_of(thread)->open_syscalls = state_of(thread)->open_syscalls << 1 | followed;
}

static bool is_in_followed_syscall(struct agent_thread *thread)
{
	return state_of(thread)->open_syscalls & 1;
}

static void write_syscall(struct agent_thread *thread, uint64_t number, uint64_t first, uint64_t second)
{
	// The kernel would count a stop for a sample among the call's sleeps.
	guard_enter(thread);
	uint64_t start = agent_now();
	uint32_t sp = (uint32_t)thread->probe.sp;
	uint64_t values[SYSCALL_VALUE_COUNT + MOST_STACK_VALUES];
	values[SYSCALL_NUMBER] = number;
	values[SYSCALL_FIRST_ARGUMENT] = first;
	values[SYSCALL_SECOND_ARGUMENT] = second;
	uint64_t *pcs = values + SYSCALL_VALUE_COUNT;
	size_t count = SYSCALL_VALUE_COUNT + python_extend_stack(thread, pcs, stack_capture(thread, pcs));
	// Waiting for the recorder is a sleep too, so it must be over before they are counted.
	events_reserve(thread, sp, count + STALL_SLOTS + END_SLOTS);
	values[SYSCALL_SLEEPS] = count_sleeps();
	events_note_stall(thread, MAX(start, thread->stalled_until), sp);
	events_write_values(thread, POINT_WORD(POINT_SYSCALL, 0), sp, values, count);
	charge_visit(thread, count - SYSCALL_VALUE_COUNT, 0);
}

static void write_sleeps(struct agent_thread *thread, uint32_t id, uint32_t sp)
{
	uint64_t sleeps = count_sleeps();
	events_write(thread, POINT_WORD(id, 0), sp, &sleeps);
	if (!atomic_load_explicit(&thrift, memory_order_relaxed))
		return;
	struct sched_thread *state = state_of(thread);
	uint64_t cpu_ns = read_cpu_ns();
	charge_visit(thread, 0, cpu_ns - state->cpu_ns);
	state->sleeps = sleeps;
	state->cpu_ns = cpu_ns;
}

// The thread is in a quick call, or has just left it, so its stack is as it was before.
static void write_late(struct agent_thread *thread, uint32_t id, uint64_t pc, uint64_t sp, uint64_t fp)
{
	struct sched_thread *state = state_of(thread);
	uint64_t ticks = agent_now() - thread->probe.call_began;
	uint64_t sleeps = count_sleeps();
	uint64_t cpu_ns = read_cpu_ns();
	uint64_t values[LATE_VALUE_COUNT + MOST_STACK_VALUES];
	values[LATE_SLEEPS] = sleeps;
	values[LATE_TICKS] = ticks;
	values[LATE_NEW_SLEEPS] = sleeps - state->sleeps;
	values[LATE_CPU_NS] = cpu_ns - state->cpu_ns;
	uint64_t *pcs = values + LATE_VALUE_COUNT;
	size_t frames = python_extend_stack(thread, pcs, stack_capture_at(thread, pc, sp, fp, pcs));
	events_write_values(thread, POINT_WORD(id, 0), (uint32_t)sp, values, LATE_VALUE_COUNT + frames);

	state->sleeps = sleeps;
	state->cpu_ns = cpu_ns;
	thread->probe.call_began = 0;
	charge_visit(thread, frames, values[LATE_CPU_NS]);
}

static void end_syscall(struct agent_thread *thread)
{
	bool followed = is_in_followed_syscall(thread);
	uint16_t number = (uint16_t)state_of(thread)->numbers;
	state_of(thread)->open_syscalls >>= 1;
	state_of(thread)->numbers >>= NUMBER_BITS;
	if (!followed)
		return;
	write_sleeps(thread, POINT_SYSCALL_END, (uint32_t)thread->probe.sp);
	channels_note(thread, number);
}

// Its number is still where its first probe left it.
static void end_quick_syscall(struct agent_thread *thread)
{
	struct probe_state *probe = &thread->probe;
	uint32_t number = (uint32_t)probe->values[SYSCALL_NUMBER];
	write_late(thread, POINT_LATE_END, gate_original_pc(probe), probe->sp, probe->fp);
	channels_note(thread, number);
}

static void begin_syscall(struct agent_thread *thread)
{
	const uint64_t *values = thread->probe.values;
	uint32_t number = (uint32_t)values[SYSCALL_NUMBER];
	bool followed = syscall_can_block(number);
	if (number != __NR_rt_sigreturn)
		push_syscall(thread, followed, number);
	if (followed)
		write_syscall(thread, values[SYSCALL_NUMBER], values[SYSCALL_FIRST_ARGUMENT],
			      values[SYSCALL_SECOND_ARGUMENT]);
	else
		charge_visit(thread, 0, 0);
}

static void serve(struct agent_thread *thread, uint32_t word, size_t count)
{
	(void)count;
	struct probe_state *probe = &thread->probe;
	uint32_t id = point_id(word);
	if (point_argument(word) != atomic_load_explicit(&thrift, memory_order_relaxed))
		atomic_store_explicit(&thrift, point_argument(word), memory_order_relaxed);

	if (id == POINT_QUICK_SYSCALL) {
		probe->call_began = 0;
		syscall_probe_note_visit(probe, agent_now());
		events_reserve(thread, (uint32_t)probe->sp, SYSCALL_ROOM_SLOTS);
	}
	if (id == POINT_SYSCALL || id == POINT_QUICK_SYSCALL)
		begin_syscall(thread);
	else if (probe->call_began)
		end_quick_syscall(thread);
	else
		end_syscall(thread);
}

static bool see_signal(struct agent_thread *thread, const struct arrived_signal *signal)
{
	if (thread->probe.call_began) {
		write_late(thread, POINT_LATE_SIGNAL, signal->pc, signal->sp, signal->fp);
		push_syscall(thread, true, thread->probe.values[SYSCALL_NUMBER]);
	} else if (is_in_followed_syscall(thread)) {
		write_sleeps(thread, POINT_SYSCALL_SIGNAL, (uint32_t)signal->sp);
	}
	return false;
}

// After a vfork, the parent sleeps until the child execs or ends.
static void begin_spawn(struct agent_thread *parent, struct agent_thread *child, uint64_t number)
{
	// Only `record --sched` gives modules their tables.
	bool followed = (child->clone_flags & CLONE_VFORK) && stack_can_unwind(gate_original_pc(&parent->probe));
	push_syscall(parent, followed, number);
	if (followed)
		write_syscall(parent, number, 0, 0);
}

void sched_plug_into_agent(struct agent_hooks *hooks)
{
	hooks->serve = serve;
	hooks->begin_spawn = begin_spawn;
	hooks->end_spawn = end_syscall;
	hooks->see_signal = see_signal;
}
