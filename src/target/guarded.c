#include "target/guarded.h"

struct error *guarded_init(struct thread_areas *areas, pid_t pid, uint64_t agent_start)
{
	*areas = (struct thread_areas){0};
	TRY(remote_init(&areas->remote, pid, pid));
	struct agent_link *agent = &areas->agent;
	agent->start = agent_start;
	TRY(remote_read(&areas->remote, agent_start, &agent->header, sizeof(agent->header)));
	return agent->header.magic == AGENT_MAGIC ? NULL : error_create("it has no agent");
}

void guarded_deinit(struct thread_areas *areas)
{
	remote_deinit(&areas->remote);
	VEC_FREE(&areas->all);
}

static bool write_hold(const struct thread_areas *areas, const struct thread_area *thread, uint32_t is_held)
{
	uint64_t address = thread->address + offsetof(struct agent_thread, probe.is_held);
	return !error_discard(remote_write(&areas->remote, address, &is_held, sizeof(is_held)));
}

bool guarded_hold(const struct thread_areas *areas, const struct thread_area *thread)
{
	// Since the survey, weft may have left the process, and the memory may have become the program's.
	if (!thread_areas_have_agent(areas) || !agent_link_is_thread_area(&areas->remote, thread->address))
		return false;
	if (!write_hold(areas, thread, 1))
		return false;
	// Pairs with the store in guard_enter(), and with the exchange in a guard's probe.
	atomic_thread_fence(memory_order_seq_cst);
	struct thread_area now = thread_areas_read(areas, thread->address);
	if (now.is_held && !now.in_syscall && now.inner_tid == thread->inner_tid)
		return true;
	guarded_release(areas, thread);
	return false;
}

void guarded_release(const struct thread_areas *areas, const struct thread_area *thread)
{
	write_hold(areas, thread, 0);
}

bool guarded_is_waiting(const struct thread_areas *areas, const struct thread_area *thread)
{
	return thread_areas_read(areas, thread->address).in_syscall;
}
