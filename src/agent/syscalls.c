#include "agent/syscalls.h"

#include "agent/arch.h"
#include "agent/handlers.h"
#include "agent/mailbox.h"
#include "agent/mappings.h"
#include "agent/names.h"
#include "agent/threads.h"
#include <linux/fcntl.h>
#include <linux/prctl.h>
#include <linux/resource.h>
#include <linux/seccomp.h>

static void announce_exec(struct agent_thread *thread, uint64_t folder_fd, uint64_t path)
{
	if (!thread->is_unseen)
		mailbox_ask(thread, REQUEST_EXEC, folder_fd, path);
}

static void announce_limit(struct agent_thread *thread, uint64_t resource, uint64_t limits)
{
	if ((uint32_t)resource != RLIMIT_AS || thread->is_unseen || !agent_can_read(limits, 8))
		return;
	uint64_t soft_limit = *(const uint64_t *)limits;
	if (soft_limit / POOL_SHARE_OF_LIMIT < agent_state.pool_size)
		mailbox_ask(thread, REQUEST_LIMIT_MEMORY, soft_limit, 0);
}

// `filter` is 0 for strict mode.
static void announce_filter(struct agent_thread *thread, uint64_t filter)
{
	mailbox_ask(thread, REQUEST_SECCOMP, filter, 0);
	if (!agent_has_recorder() || !atomic_load(&agent_control()->may_defer_signals))
		handlers_block_all(thread);
}

// Libraries probe for support with arguments that the kernel refuses.
static void announce_seccomp(struct agent_thread *thread, uint32_t operation, uint64_t flags, uint64_t filter)
{
	bool sets_filter = operation == SECCOMP_SET_MODE_FILTER && filter;
	bool sets_strict = operation == SECCOMP_SET_MODE_STRICT && !filter && !flags;
	if (sets_filter || sets_strict)
		announce_filter(thread, filter);
}

static bool serve_prctl(struct agent_thread *thread, const uint64_t *arguments, long *result)
{
	uint32_t option = (uint32_t)arguments[0];
	if (option == PR_SET_NAME && agent_may_ask_names()) {
		*result = names_set_own(thread, arguments[1]);
		return true;
	}
	if (option == PR_SET_TSC && arguments[1] == PR_TSC_SIGSEGV && !agent_state.settings.kernel_clock)
		mailbox_ask(thread, REQUEST_FORBID_CLOCK, 0, 0);
	if (option == PR_SET_DUMPABLE && !arguments[1] && agent_state.left_alone)
		mailbox_ask(thread, REQUEST_HIDE, 0, 0);
	bool is_strict = arguments[1] == SECCOMP_MODE_STRICT;
	if (option == PR_SET_SECCOMP && (is_strict || arguments[2]))
		announce_filter(thread, is_strict ? 0 : arguments[2]);
	return false;
}

bool syscalls_serve(struct agent_thread *thread, uint32_t number, const uint64_t arguments[5], long *result)
{
	switch (number) {
	case __NR_exit:
		if (threads_finish(thread))
			gate_exit_thread(&thread->in_use, arguments[0]);
		break;
	case __NR_exit_group:
		names_note_all(thread);
		break;
	case __NR_rt_sigaction:
		*result = handlers_exchange(thread, (int)arguments[0], arguments[1], arguments[2], arguments[3]);
		return true;
	case __NR_execve:
		announce_exec(thread, (uint64_t)AT_FDCWD, arguments[0]);
		break;
	case __NR_execveat:
		announce_exec(thread, arguments[0], arguments[1]);
		break;
	case __NR_mmap:
	case __NR_mremap:
	case __NR_munmap:
	case __NR_mprotect:
	case __NR_pkey_mprotect:
	case __NR_madvise:
		mappings_check(thread, number, arguments);
		break;
	case __NR_setrlimit:
		announce_limit(thread, arguments[0], arguments[1]);
		break;
	case __NR_prlimit64:
		if (!(uint32_t)arguments[0])
			announce_limit(thread, arguments[1], arguments[2]);
		break;
	case __NR_prctl:
		return serve_prctl(thread, arguments, result);
	case __NR_seccomp:
		announce_seccomp(thread, (uint32_t)arguments[0], arguments[1], arguments[2]);
		break;
	default:
		break;
	}
	return false;
}
