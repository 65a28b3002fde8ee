// Agent code: turns the registers that gate.S saved into calls of the agent's portable parts.
#include <asm/prctl.h>
#include <asm/resource.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>

#include "agent/agent.h"
#include "arch/x86_64/gate.h"
#include "arch/x86_64/stub_area.h"
#include "features/sched/agent.h"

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

// A new process inherits the open calls, so it needs the marks by which their silent exits are seen.
static void copy_marks(struct agent_thread *child, const struct agent_thread *parent)
{
	for (size_t at = PROBE_MARKS / sizeof(uint64_t); at < PROBE_COUNTER_PAGES / sizeof(uint64_t); at++)
		if (((const uint64_t *)parent)[at])
			((uint64_t *)child)[at] = ((const uint64_t *)parent)[at];
}

static uint64_t original_pc(const struct probe_state *probe)
{
	struct area_view area;
	struct registers registers = {.pc = probe->resume, .sp = probe->sp};
	return gate_find_area(probe->resume, false, &area) ? locate_settle(&area, probe, GATE_SERVED, &registers).pc
							   : 0;
}

static uint64_t prepare_child(struct agent_thread *thread, uint64_t clone_flags)
{
	struct agent_thread *child = threads_prepare_child(thread, clone_flags);
	if (!child) {
		complete_syscall(&thread->probe, -ENOMEM);
		return GATE_RESUME;
	}
	uint64_t self = child->probe.self;
	child->probe = thread->probe;
	child->probe.self = self;
	child->probe.cursor = child->probe.block = 0;
	child->probe.muted_for[MUTED_GOROUTINE] = agent_state.gated;
	if (clone_flags & CLONE_THREAD)
		probe_leave_root(&child->probe, agent_state.rooted);
	else
		copy_marks(child, thread);
	__builtin_memset((uint8_t *)child + PROBE_CONTEXTS, 0, sizeof(uint32_t) << PROBE_CONTEXT_BITS);
	complete_syscall(&child->probe, 0);
	waits_begin_spawn(thread, thread->probe.rax, clone_flags & CLONE_VFORK, original_pc(&thread->probe));
	return self;
}

static void announce_limit(struct agent_thread *thread, uint64_t resource, uint64_t limits)
{
	if ((uint32_t)resource == RLIMIT_AS && agent_can_read(limits, 8) &&
	    *(const uint64_t *)limits / POOL_SHARE_OF_LIMIT < agent_state.pool_size)
		mailbox_ask(thread, REQUEST_LIMIT_MEMORY, *(const uint64_t *)limits, 0, thread->probe.sp);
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
	case __NR_exit:
		if (threads_finish(thread))
			gate_exit_thread(&thread->in_use, probe->rdi);
		break;
	case __NR_exit_group:
		names_note_all(thread);
		break;
	case __NR_rt_sigaction:
		complete_syscall(probe, handlers_exchange(thread, (int)probe->rdi, probe->rsi, probe->rdx, probe->r10));
		break;
	case __NR_rt_sigreturn:
		gate_restore_frame(thread, probe->sp);
		return GATE_SIGRETURN;
	case __NR_execve:
		mailbox_ask(thread, REQUEST_EXEC, (uint64_t)AT_FDCWD, probe->rdi, probe->sp);
		break;
	case __NR_execveat:
		mailbox_ask(thread, REQUEST_EXEC, probe->rdi, probe->rsi, probe->sp);
		break;
	case __NR_arch_prctl:
		if ((uint32_t)probe->rdi == ARCH_SET_GS || (uint32_t)probe->rdi == ARCH_GET_GS)
			mailbox_ask(thread, REQUEST_THREAD_REGISTER, 0, 0, probe->sp);
		break;
	case __NR_mmap:
	case __NR_mremap:
	case __NR_munmap:
	case __NR_mprotect:
	case __NR_pkey_mprotect:
	case __NR_madvise:
		mappings_check(thread, (uint32_t)probe->rax,
			       (const uint64_t[]){probe->rdi, probe->rsi, probe->rdx, probe->r10, probe->r8});
		break;
	case __NR_setrlimit:
		announce_limit(thread, probe->rdi, probe->rsi);
		break;
	case __NR_prlimit64:
		if (!(uint32_t)probe->rdi)
			announce_limit(thread, probe->rsi, probe->rdx);
		break;
	case __NR_prctl:
		if ((uint32_t)probe->rdi == PR_SET_NAME && names_may_ask())
			complete_syscall(probe, names_set_own(thread, probe->rsi));
		if ((uint32_t)probe->rdi == PR_SET_TSC && probe->rsi == PR_TSC_SIGSEGV && !agent_state.kernel_clock)
			mailbox_ask(thread, REQUEST_FORBID_CLOCK, 0, 0, probe->sp);
		if ((uint32_t)probe->rdi == PR_SET_SECCOMP && (probe->rsi == SECCOMP_MODE_STRICT || probe->rdx))
			mailbox_ask(thread, REQUEST_SECCOMP, probe->rsi == SECCOMP_MODE_STRICT ? 0 : probe->rdx, 0,
				    probe->sp);
		break;
	case __NR_seccomp:
		// Libraries probe for support with arguments that the kernel refuses.
		if ((uint32_t)probe->rdi == (probe->rdx ? SECCOMP_SET_MODE_FILTER : SECCOMP_SET_MODE_STRICT) &&
		    (probe->rdx || !probe->rsi))
			mailbox_ask(thread, REQUEST_SECCOMP, probe->rdx, 0, probe->sp);
		break;
	default:
		break;
	}
	return GATE_RESUME;
}

static void serve_lock(struct agent_thread *thread, uint32_t word)
{
	struct probe_state *probe = &thread->probe;
	uint32_t context = (uint32_t)probe->value,
		 *seen = (uint32_t *)((uint8_t *)thread + PROBE_CONTEXTS) + (context >> (32 - PROBE_CONTEXT_BITS));
	// A bad pointer is the program's to fault on.
	uint32_t state =
		agent_can_read(align_down(probe->rdi, 8), 8) && probe->rdi % 4 == 0 ? *(const uint32_t *)probe->rdi : 0;
	if (*seen != context)
		waits_serve(thread, WORD(WORD_POINT, POINT_LOCK), 0, original_pc(probe));
	*seen = context;
	probe->last_lock = (uint32_t)probe->rdi;
	events_write_lock(thread, (struct slot){probe->rdi, WORD_VALUE, state},
			  (struct slot){*(const uint64_t *)probe->sp, word, (uint32_t)probe->sp});
}

uint64_t gate_serve(struct agent_thread *thread)
{
	struct probe_state *probe = &thread->probe;
	const uint8_t *continuation = (const uint8_t *)probe->resume;
	uint32_t word, sp = (uint32_t)probe->sp + continuation[-THUNK_ADJUST_BACK];
	__builtin_memcpy(&word, continuation - THUNK_WORD_BACK, sizeof(word));
	uint8_t extra = continuation[-THUNK_ADJUST_BACK];
	if (extra & THUNK_HAS_VALUES) {
		captures_serve(thread, word, extra / 8,
			       extra & THUNK_HAS_RECIPE ? (const struct recipe *)probe->value : NULL);
		return GATE_RESUME;
	}
	switch (WORD_KIND(word)) {
	case WORD_SYSCALL:
		return serve_syscall(thread);
	case WORD_LOADER:
		mailbox_ask(thread, REQUEST_LOADER, 0, 0, probe->sp);
		break;
	case WORD_COUNT:
		counters_serve(thread, word, sp);
		break;
	case WORD_LOCK:
		serve_lock(thread, word);
		break;
	case WORD_POINT:
		if (WORD_DETAIL(word) == POINT_GO_RESUME)
			gate_resume_preempted(thread);
		else if (point_has_stack(WORD_DETAIL(word)) || WORD_DETAIL(word) == POINT_SYSCALL_END)
			waits_serve(thread, word, continuation[-THUNK_ADJUST_BACK] / SLOT_SIZE, original_pc(probe));
		else
			go_serve(thread, word, continuation[-THUNK_ADJUST_BACK] / SLOT_SIZE);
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
	waits_end_spawn(thread);
	threads_child_created(thread, child, result >= 0);
}

void gate_finish_child(struct agent_thread *thread)
{
	threads_begin_child(thread);
}
