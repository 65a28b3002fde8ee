#include "arch/x86_64/agent/gate_calls.h"

#include <asm/prctl.h>
#include <asm/resource.h>
#include <linux/errno.h>
#include <linux/sched.h>

#include "agent/barrier.h"
#include "agent/counters.h"
#include "agent/events.h"
#include "agent/guard.h"
#include "agent/hooks.h"
#include "agent/libraries.h"
#include "agent/mailbox.h"
#include "agent/syscalls.h"
#include "agent/threads.h"
#include "arch/x86_64/agent/signal_frame.h"
#include "arch/x86_64/protocol/stub_area.h"

enum {
	GATE_RESUME,
	GATE_SIGRETURN
};

// Continues after the system call instruction, as if it had run.
static void complete_syscall(struct probe_state *probe, long result)
{
	probe->rax = (uint64_t)result;
	probe->resume += SYSCALL_SIZE;
}

// A new process inherits the open calls, so it needs the flags by which their silent exits are seen.
static void copy_tail_flags(struct agent_thread *child, const struct agent_thread *parent)
{
	for (size_t at = PROBE_TAIL_FLAGS / sizeof(uint64_t); at < PROBE_COUNTER_PAGES / sizeof(uint64_t); at++)
		if (((const uint64_t *)parent)[at])
			((uint64_t *)child)[at] = ((const uint64_t *)parent)[at];
}

static uint64_t prepare_child(struct agent_thread *thread, uint64_t clone_flags)
{
	struct agent_thread *child = threads_prepare_child(thread, clone_flags);
	if (!child) {
		complete_syscall(&thread->probe, -ENOMEM);
		return GATE_RESUME;
	}
	// The recorder counts on a thread that it holds to gain no child.
	guard_enter(thread);
	uint64_t self = child->probe.self, handlers = child->probe.handlers;
	child->probe = thread->probe;
	child->probe.self = self;
	child->probe.handlers = handlers;
	child->probe.cursor = child->probe.block = 0;
	child->probe.in_syscall = child->probe.is_held = child->probe.is_barred = false;
	child->probe.muted_for[MUTED_TASK] = agent_state.settings.chooses_tasks;
	child->probe.on_signal_stack &= !(clone_flags & CLONE_THREAD);
	if (clone_flags & CLONE_THREAD)
		probe_leave_root(&child->probe, agent_state.settings.rooted);
	else
		copy_tail_flags(child, thread);

	complete_syscall(&child->probe, 0);
	AGENT_FEATURES_WITH(hooks, begin_spawn)
		hooks->begin_spawn(thread, child, thread->probe.rax);
	return self;
}

static uint64_t serve_syscall(struct agent_thread *thread)
{
	struct probe_state *probe = &thread->probe;
	switch ((uint32_t)probe->rax) {
	case __NR_fork:
		return prepare_child(thread, 0);
	case __NR_vfork:
		return prepare_child(thread, CLONE_VM | CLONE_VFORK);
	case __NR_clone:
		return prepare_child(thread, (uint32_t)probe->rdi);
	case __NR_clone3:
		// The kernel refuses unreadable arguments too.
		return agent_can_read(probe->rdi, 8) ? prepare_child(thread, *(const uint64_t *)probe->rdi)
						     : GATE_RESUME;
	case __NR_rt_sigreturn:
		gate_restore_frame(thread, probe->sp);
		return GATE_SIGRETURN;
	case __NR_arch_prctl:
		if ((uint32_t)probe->rdi == ARCH_SET_GS || (uint32_t)probe->rdi == ARCH_GET_GS)
			mailbox_ask(thread, REQUEST_THREAD_REGISTER, 0, 0);
		return GATE_RESUME;
	default:
		break;
	}
	const uint64_t arguments[] = {probe->rdi, probe->rsi, probe->rdx, probe->r10, probe->r8};
	long result;
	if (syscalls_serve(thread, (uint32_t)probe->rax, arguments, &result))
		complete_syscall(probe, result);
	return GATE_RESUME;
}

static void serve_point(struct agent_thread *thread, uint32_t word, size_t count)
{
	const struct agent_hooks *hooks = &agent_features()[point_feature(word)];
	if (hooks->serve)
		hooks->serve(thread, word, count);
	else
		events_write_values(thread, word, (uint32_t)thread->probe.sp, thread->probe.values, count);
}

uint64_t gate_serve(struct agent_thread *thread)
{
	struct probe_state *probe = &thread->probe;
	const uint8_t *continuation = (const uint8_t *)probe->resume;
	uint32_t word;
	__builtin_memcpy(&word, continuation - THUNK_WORD_BACK, sizeof(word));
	// What it means depends on the probe: see stub_area.h.
	uint8_t extra = continuation[-THUNK_ADJUST_BACK];
	uint32_t sp = (uint32_t)probe->sp + extra;

	if (extra & THUNK_HAS_VALUES) {
		const void *orders = extra & THUNK_HAS_RECIPE ? (const void *)probe->value : NULL;
		AGENT_FEATURES_WITH(hooks, serve_payload)
			hooks->serve_payload(thread, word, extra / sizeof(uint64_t), orders);
		return GATE_RESUME;
	}
	switch (WORD_KIND(word)) {
	case WORD_BARRIER:
		barrier_serve(thread);
		break;
	case WORD_SYSCALL:
		// Such a call may lead elsewhere than to its barrier, or start a process in the same memory.
		barrier_serve(thread);
		if (probe->in_syscall)
			guard_enter(thread);
		return serve_syscall(thread);
	case WORD_LOADER:
		libraries_see_loader(thread);
		break;
	case WORD_COUNT:
		counters_serve(thread, word, sp);
		break;
	case WORD_POINT:
	case WORD_UNTIMED:
		serve_point(thread, word, extra / SLOT_SIZE);
		break;
	case WORD_TAIL_INDIRECT:
	case WORD_SWITCH:
		events_write(thread, word, sp, &probe->value);
		break;
	default:
		events_write(thread, word, sp, NULL);
	}
	return GATE_RESUME;
}

void gate_finish_parent(struct agent_thread *thread, struct agent_thread *child, long result)
{
	complete_syscall(&thread->probe, result);
	guard_leave(&thread->probe);
	AGENT_FEATURES_WITH(hooks, end_spawn)
		hooks->end_spawn(thread);
	threads_child_created(thread, child, result >= 0);
}

void gate_finish_child(struct agent_thread *thread)
{
	threads_begin_child(thread);
}
