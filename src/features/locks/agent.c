// Agent code: does what the probe at a lock's entry does, and adds the stack when the lock is taken from a new place.
#include "agent/events.h"
#include "agent/stack.h"
#include "features/agent_table.h"
#include "features/locks/arch.h"
#include "features/locks/point_ids.h"

// A bad pointer is the program's to fault on.
static uint32_t first_word_of(uint64_t lock)
{
	bool is_readable = lock % 4 == 0 && agent_can_read(align_down(lock, 8), 8);
	return is_readable ? *(const uint32_t *)lock : 0;
}

static void serve(struct agent_thread *thread, uint32_t word, size_t count)
{
	// The others come here only for room in a block.
	if (point_id(word) != POINT_LOCK) {
		events_write_values(thread, word, (uint32_t)thread->probe.sp, thread->probe.values, count);
		return;
	}
	struct lock_entry entry = lock_probe_enter(&thread->probe);
	uint32_t state = first_word_of(entry.lock);
	if (entry.is_new_context)
		stack_write_point(thread, POINT_WORD(POINT_LOCK_STACK, 0), 0);
	events_write_untimed(
		thread, (struct slot){.ticks = entry.lock, .word = WORD_VALUE, .sp = state},
		(struct slot){.ticks = entry.return_address, .word = word, .sp = (uint32_t)thread->probe.sp});
}

static void begin_spawn(struct agent_thread *parent, struct agent_thread *child, uint64_t number)
{
	(void)parent;
	(void)number;
	lock_probe_forget(&child->probe);
}

void locks_plug_into_agent(struct agent_hooks *hooks)
{
	hooks->serve = serve;
	hooks->begin_spawn = begin_spawn;
}
