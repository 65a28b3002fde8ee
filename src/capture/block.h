// What may be read of one block of events, which its thread may still be writing.
#pragma once

#include "capture/clock.h"
#include "protocol/lasting.h"

// The slots from `offset` on that have been published.
size_t block_count_published(struct block_header *header, uint32_t offset);
// Later events wait for the next round. A time far in the future is nonsense, and does not.
size_t block_count_due(const struct clock *clock, uint64_t until_ticks, const volatile struct slot *slots,
		       size_t count);

// The lasting events of several whole blocks, which leave every stack as those blocks do.
struct block_summary {
	size_t count;
	struct slot slots[2 * MOST_NOTED_LASTING];
};

// Adds a sealed block of so many slots, if its thread has noted its lasting events and they are due. Returns their
// number, or 0.
size_t block_summarise(struct block_summary *summary, const struct block_header *header, size_t slot_count,
		       const struct clock *clock, uint64_t until_ticks);
