// Takes empty blocks from the pool, for events and for counters.
#pragma once

#include "agent/system.h"

// Returns its index, or NO_INDEX if none can be had.
uint32_t blocks_take(void);
// Tells the recorder of it, once its header is written.
void blocks_announce(uint32_t index);

static inline uint64_t blocks_address(uint32_t index)
{
	return agent_state.pool + (uint64_t)index * BLOCK_SIZE;
}

// A block for what nobody will read.
static inline uint64_t blocks_scratch(void)
{
	return align_up((uint64_t)agent_state.scratch, BLOCK_SIZE);
}
