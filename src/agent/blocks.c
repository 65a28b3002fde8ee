#include "agent/blocks.h"

// The lowest first, so that a thread that is drained promptly keeps reusing a few warm blocks.
static uint32_t try_take_block(void)
{
	uint64_t blocks = agent_state.pool_size / BLOCK_SIZE;
	for (uint32_t i = 0; i * 64 < blocks; i++) {
		_Atomic uint64_t *word = &agent_control()->free[i];
		uint64_t free = atomic_load_explicit(word, memory_order_relaxed);
		while (free) {
			uint32_t index = i * 64 + (uint32_t)__builtin_ctzll(free);
			// Acquire: pairs with supply_release(), so the recorder has finished reading the block.
			bool is_ours = atomic_compare_exchange_weak_explicit(
				word, &free, free & (free - 1), memory_order_acquire, memory_order_relaxed);
			if (is_ours && index > 0 && index < blocks)
				return index;
		}
	}
	return NO_INDEX;
}

uint32_t blocks_take(void)
{
	while (agent_has_recorder()) {
		struct pool_control *control = agent_control();
		uint32_t supply = atomic_load(&control->supply);
		uint32_t index = try_take_block();
		if (index != NO_INDEX)
			return index;
		// The recorder listens on the mailbox.
		if (!atomic_exchange(&control->hungry, 1))
			agent_wake(&control->mailbox.state);
		if (!agent_state.settings.may_wait || atomic_load(&control->exhausted))
			break;
		agent_wait(&control->supply, supply);
	}
	return NO_INDEX;
}

void blocks_announce(uint32_t index)
{
	// Release: pool_reader's collect_taken() acquires this, so it sees the header.
	atomic_fetch_or_explicit(&agent_control()->taken[index / 64], UINT64_C(1) << index % 64, memory_order_release);
}
