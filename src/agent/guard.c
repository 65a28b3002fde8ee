#include "agent/guard.h"

#include "agent/events.h"
#include <linux/futex.h>
#include <linux/time_types.h>

enum {
	// A hold usually ends within this many loads.
	SPINS = 1 << 15,
	// The recorder cannot wake a futex in private memory.
	FIRST_NAP_NS = 20000,
	LONGEST_NAP_NS = 10000000,
};

static bool is_held(struct probe_state *probe)
{
	return __atomic_load_n(&probe->is_held, __ATOMIC_SEQ_CST);
}

static void await_release(struct probe_state *probe)
{
	for (int64_t nap_ns = FIRST_NAP_NS; is_held(probe); nap_ns = MIN(nap_ns + nap_ns / 4, LONGEST_NAP_NS)) {
		if (!agent_has_recorder()) {
			probe->is_held = 0;
			return;
		}
		struct __kernel_timespec limit = {.tv_nsec = nap_ns};
		machine_syscall(__NR_futex, (uint64_t)&probe->is_held, FUTEX_WAIT, 1, (uint64_t)&limit, 0, 0);
	}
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
	await_release(probe);
	events_note_stall(thread, start, (uint32_t)probe->sp);
}
