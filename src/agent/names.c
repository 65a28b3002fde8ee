#include "agent/names.h"

#include <linux/prctl.h>

#include "agent/events.h"
#include "agent/mailbox.h"

void names_note_own(struct agent_thread *thread)
{
	uint64_t name[NAME_VALUES] = {0};
	if (!thread->stream)
		return;
	if (agent_get_name(name))
		events_write_values(thread, WORD(WORD_NOTE, NOTE_NAME), (uint32_t)thread->probe.sp, name, NAME_VALUES);
	else
		mailbox_ask(thread, REQUEST_NAMES, true, 0);
}

long names_set_own(struct agent_thread *thread, uint64_t address)
{
	long result = machine_syscall(__NR_prctl, PR_SET_NAME, address, 0, 0, 0, 0);
	names_note_own(thread);
	return result;
}

static bool has_company(const struct agent_thread *thread)
{
	for (struct agent_thread *other = agent_first_thread(); other; other = (struct agent_thread *)other->next)
		if (other != thread && atomic_load_explicit(&other->in_use, memory_order_relaxed))
			return true;
	return false;
}

// One thread names another by writing to a file in /proc, which the agent does not see.
void names_note_all(struct agent_thread *thread)
{
	if (!thread->guest && !thread->is_unseen && has_company(thread))
		mailbox_ask(thread, REQUEST_NAMES, false, 0);
	else
		names_note_own(thread);
}
