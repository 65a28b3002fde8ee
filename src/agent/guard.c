#include "agent/guard.h"

#include "agent/events.h"

enum {
	// A hold usually ends within this many loads.
	SPINS = 1 << 15,
};

static bool is_held(struct probe_state *probe)
{
	return __atomic_load_n(&probe->is_held, __ATOMIC_SEQ_CST);
}

void guard_enter(struct agent_thread *thread)
{
	struct probe_state *probe = &thread->probe;
	// Sequentially consistent: pairs with the fence in guarded_hold().
	__atomic_store_n(&probe->in_syscall, 1, __ATOMIC_SEQ_CST);
	for (unsigned spins = 0; spins < SPINS; spins++)
		if (!is_held(probe))
			return;
	uint64_t start = agent_now();
	agent_await_zero(&probe->is_held);
	events_note_stall(thread, start, (uint32_t)probe->sp);
}
