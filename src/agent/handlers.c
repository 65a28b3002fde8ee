#include "agent/handlers.h"

static uint64_t signal_entry(void)
{
	return (uint64_t)&agent_header + agent_header.signal_entry;
}

static long set_action(int signal, const void *action, void *old_action, uint64_t mask_size)
{
	return machine_syscall(__NR_rt_sigaction, (uint64_t)signal, (uint64_t)action, (uint64_t)old_action, mask_size,
			       0, 0);
}

uint64_t handlers_get(const struct agent_thread *thread, int signal)
{
	return ((_Atomic uint64_t *)thread->handlers)[signal];
}

long handlers_exchange(struct agent_thread *thread, int signal, uint64_t action_address, uint64_t old_address,
		       uint64_t mask_size)
{
	struct kernel_action action, *old = (struct kernel_action *)old_address;
	if (signal < 1 || signal >= SIGNAL_COUNT || mask_size != sizeof(action.mask) ||
	    (action_address && !agent_can_read(action_address, sizeof(action))))
		return set_action(signal, (const void *)action_address, old, mask_size);
	_Atomic uint64_t *kept = &((_Atomic uint64_t *)thread->handlers)[signal];
	uint64_t previous = *kept;
	if (action_address) {
		action = *(const struct kernel_action *)action_address;
		// A signal that is already on its way still needs the last real handler, so SIG_DFL and SIG_IGN leave
		// it.
		if (action.handler > HANDLER_IGNORE && action.handler != signal_entry()) {
			previous = atomic_exchange(kept, action.handler);
			action.handler = signal_entry();
		}
	}
	long result = set_action(signal, action_address ? &action : NULL, old, mask_size);
	if (result == 0 && old && old->handler == signal_entry())
		old->handler = previous;
	return result;
}
