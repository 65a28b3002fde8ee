// Agent code: the registers and the table of BODY_LOCK.
#include "features/locks/arch.h"

static uint32_t *contexts_of(struct probe_state *probe)
{
	return (uint32_t *)((uint8_t *)probe + PROBE_CONTEXTS);
}

struct lock_entry lock_probe_enter(struct probe_state *probe)
{
	uint32_t context = (uint32_t)probe->value;
	uint32_t *seen = &contexts_of(probe)[context >> (32 - PROBE_CONTEXT_BITS)];
	struct lock_entry entry = {
		.lock = probe->rdi,
		.return_address = *(const uint64_t *)probe->sp,
		.is_new_context = *seen != context,
	};
	*seen = context;
	probe->last_lock = (uint32_t)entry.lock;
	return entry;
}

void lock_probe_forget(struct probe_state *probe)
{
	__builtin_memset(contexts_of(probe), 0, sizeof(uint32_t) << PROBE_CONTEXT_BITS);
}
