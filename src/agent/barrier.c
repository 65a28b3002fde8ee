#include "agent/barrier.h"

#include "agent/events.h"

static bool is_barred(struct probe_state *probe)
{
	// Sequentially consistent: pairs with the fence in barriers_close().
	__atomic_store_n(&probe->at_rest, 0, __ATOMIC_SEQ_CST);
	return __atomic_load_n(&probe->is_barred, __ATOMIC_SEQ_CST);
}

void barrier_pass(struct probe_state *probe)
{
	if (is_barred(probe))
		agent_await_zero(&probe->is_barred);
}

void barrier_serve(struct agent_thread *thread)
{
	if (!is_barred(&thread->probe))
		return;
	uint64_t start = agent_now();
	agent_await_zero(&thread->probe.is_barred);
	events_note_stall(thread, start, (uint32_t)thread->probe.sp);
}
