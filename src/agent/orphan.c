#include "agent/orphan.h"

#include <linux/errno.h>

enum {
	// Of agent_wait(). They come to ten seconds, for a recorder that seems to be there and does not come.
	MOST_WAITS = 500
};

void orphan_begin(struct agent_thread *thread)
{
	if (agent_state.pool_size) {
		agent_state.orphaned = true;
		machine_syscall(__NR_munmap, agent_state.pool, agent_state.pool_size, 0, 0, 0, 0);
		agent_state.pool_size = 0;
	}
	if (!agent_state.settings.has_scout)
		return;
	// The first process of a new PID namespace cannot see the recorder.
	if (agent_tid(thread) == 1)
		agent_state.settings.recorder_pid = 0;
	atomic_store(&agent_state.pleas, 0);
	// Last, since the recorder takes it to mean that the pool has gone.
	atomic_store(&agent_state.left_alone, true);
}

static bool may_have_recorder(void)
{
	uint32_t pid = agent_state.settings.recorder_pid;
	return !pid || machine_syscall(__NR_kill, pid, 0, 0, 0, 0, 0) != -ESRCH;
}

static bool is_dangerous(enum request request)
{
	switch (request) {
	case REQUEST_NAMES:
	case REQUEST_SPAWN:
	case REQUEST_EXEC:
	case REQUEST_LIMIT_MEMORY:
		return false;
	default:
		return true;
	}
}

void orphan_plead(const struct agent_thread *thread, enum request request)
{
	// A vfork's child runs in its parent's memory, which cannot be restored meanwhile.
	if (!is_dangerous(request) || thread->borrowed)
		return;
	atomic_fetch_or(&agent_state.pleas, PLEA(request));
	for (int waits = 0; !atomic_load(&agent_state.pleas_answered); waits++) {
		if (waits == MOST_WAITS || !may_have_recorder())
			atomic_store(&agent_state.pleas_answered, true);
		else
			agent_wait(&agent_state.pleas_answered, false);
	}
}
