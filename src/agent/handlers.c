#include "agent/handlers.h"

#include <asm/signal.h>

static uint64_t signal_entry(void)
{
	return (uint64_t)&agent_header + agent_header.signal_entry;
}

static long set_action(int signal, const void *action, void *old_action, uint64_t mask_size)
{
	return machine_syscall(__NR_rt_sigaction, (uint64_t)signal, (uint64_t)action, (uint64_t)old_action, mask_size,
			       0, 0);
}

static struct handler_table *table_of(const struct agent_thread *thread)
{
	return (struct handler_table *)thread->probe.handlers;
}

uint64_t handlers_get(const struct agent_thread *thread, int signal)
{
	return table_of(thread)->of[signal];
}

void handlers_move(struct agent_thread *thread, struct handler_table *table)
{
	table->blocked = table_of(thread)->blocked;
	for (int signal = 1; signal < SIGNAL_COUNT; signal++)
		table->of[signal] = handlers_get(thread, signal);
	thread->probe.handlers = (uint64_t)table;
}

static bool ignores(int signal, uint64_t handler)
{
	return handler == HANDLER_IGNORE || (!handler && (SIGNAL_BIT(signal) & SIGNALS_IGNORED_BY_DEFAULT));
}

long handlers_exchange(struct agent_thread *thread, int signal, uint64_t action_address, uint64_t old_address,
		       uint64_t mask_size)
{
	struct kernel_action action, *old = (struct kernel_action *)old_address;
	if (signal < 1 || signal >= SIGNAL_COUNT || mask_size != sizeof(action.mask) ||
	    (action_address && !agent_can_read(action_address, sizeof(action))))
		return set_action(signal, (const void *)action_address, old, mask_size);
	struct handler_table *table = table_of(thread);
	uint64_t previous = table->of[signal];
	if (action_address) {
		action = *(const struct kernel_action *)action_address;
		if (ignores(signal, action.handler) && agent_state.may_defer_signals)
			table->blocked &= ~SIGNAL_BIT(signal);
		else
			table->blocked |= SIGNAL_BIT(signal);
		// A signal that is already on its way still needs the last real handler, so SIG_DFL and SIG_IGN leave
		// it.
		if (action.handler > HANDLER_IGNORE && action.handler != signal_entry()) {
			previous = atomic_exchange(&table->of[signal], action.handler);
			action.handler = signal_entry();
		}
	}
	long result = set_action(signal, action_address ? &action : NULL, old, mask_size);
	if (result == 0 && old && old->handler == signal_entry())
		old->handler = previous;
	return result;
}

void handlers_defer(int signal, const void *information)
{
	// The kernel has just taken away a handler that is to run only once.
	struct kernel_action action = {0};
	set_action(signal, NULL, &action, sizeof(action.mask));
	if (!action.handler && (action.flags & SA_RESETHAND)) {
		action.handler = signal_entry();
		set_action(signal, &action, NULL, sizeof(action.mask));
	}
	long pid = machine_syscall(__NR_getpid, 0, 0, 0, 0, 0, 0), tid = machine_syscall(__NR_gettid, 0, 0, 0, 0, 0, 0);
	machine_syscall(__NR_rt_tgsigqueueinfo, (uint64_t)pid, (uint64_t)tid, (uint64_t)signal, (uint64_t)information,
			0, 0);
}

void handlers_block_all(struct agent_thread *thread)
{
	agent_state.may_defer_signals = false;
	table_of(thread)->blocked = UINT64_MAX;
}
