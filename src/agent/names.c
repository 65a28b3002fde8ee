// Tells the recorder what threads are called. It cannot ask the kernel itself once they have ended.
#include <linux/prctl.h>

#include "agent/agent.h"

bool names_may_ask(void)
{
	return agent_has_recorder() && atomic_load(&agent_control()->may_ask_names);
}

bool names_get_own(uint64_t name[NAME_VALUES])
{
	return names_may_ask() && machine_syscall(__NR_prctl, PR_GET_NAME, (uint64_t)name, 0, 0, 0, 0) == 0;
}

void names_note_own(struct agent_thread *thread)
{
	uint64_t name[NAME_VALUES] = {0};
	if (!thread->stream)
		return;
	if (names_get_own(name))
		events_write_values(thread, WORD(WORD_NOTE, NOTE_NAME), (uint32_t)thread->probe.sp, name, NAME_VALUES);
	else
		mailbox_ask(thread, REQUEST_NAMES, true, 0, thread->probe.sp);
}

long names_set_own(struct agent_thread *thread, uint64_t address)
{
	long result = machine_syscall(__NR_prctl, PR_SET_NAME, address, 0, 0, 0, 0);
	names_note_own(thread);
	return result;
}

static bool has_company(const struct agent_thread *thread)
{
	for (struct agent_thread *other = threads_first(); other; other = (struct agent_thread *)other->next)
		if (other != thread && atomic_load_explicit(&other->in_use, memory_order_relaxed))
			return true;
	return false;
}

// One thread names another by writing to a file in /proc, which the agent does not see.
void names_note_all(struct agent_thread *thread)
{
	if (!thread->guest && has_company(thread))
		mailbox_ask(thread, REQUEST_NAMES, false, 0, thread->probe.sp);
	else
		names_note_own(thread);
}
