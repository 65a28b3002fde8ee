// Agent code: the table of BODY_BEFORE_SYSCALL.
#include "features/sched/agent_arch.h"

_Static_assert(FUTEX_VISITS + 2 * FUTEX_TAG_DISTANCE <= sizeof(uint32_t) << PROBE_CONTEXT_BITS, "it fits in that room");

void syscall_probe_note_visit(struct probe_state *probe, uint64_t ticks)
{
	// The probe leaves the entry's offset as its value, and a futex's tag after the values that it captured.
	enum {
		TAG_VALUE = 3
	};
	uint8_t *entry = (uint8_t *)probe + PROBE_VISITS + probe->value;
	*(uint32_t *)entry = (uint32_t)ticks;
	if (probe->value >= FUTEX_VISITS)
		*(uint32_t *)(entry + FUTEX_TAG_DISTANCE) = (uint32_t)probe->values[TAG_VALUE];
}
