// Keeps one process's pool supplied with empty blocks.
#pragma once

#include "base/error.h"
#include "protocol/pool.h"

// What happens when a thread finds no free block.
enum supply_terms {
	SUPPLY_WAITS,
	SUPPLY_AMPLE,  // it drops events, so the pool has room for a long backlog
	SUPPLY_FRUGAL, // likewise, but events are usually few, and there may be hundreds of pools for weeks
};

struct supply {
	int fd;
	uint8_t *memory;
	uint32_t capacity, allocated, free_count; // in blocks
	uint8_t lent[POOL_MAX_BLOCKS];            // free, or taken and not yet announced
	uint32_t newly_taken;                     // since the last refill
	size_t held;                              // as of then
	uint64_t ever_taken;
	uint32_t retained; // blocks that are meant to stay unread
	enum supply_terms terms;
	unsigned starved_rounds;
};

// Takes over `fd`, also if it fails.
struct error *supply_init(struct supply *supply, int fd, uint64_t size, enum supply_terms terms);
void supply_deinit(struct supply *supply);

static inline struct block_header *supply_block(const struct supply *supply, uint32_t index)
{
	return (struct block_header *)(supply->memory + (size_t)index * BLOCK_SIZE);
}

// Adds blocks for so many threads that are about to begin.
void supply_expect_threads(struct supply *supply, size_t count);
// A thread says that it has taken this block. Returns false if it cannot have.
bool supply_note_taken(struct supply *supply, uint32_t index);
void supply_release(struct supply *supply, uint32_t index);
// After a round that has emptied so many blocks. `held` are those that threads keep however promptly they are read.
void supply_refill(struct supply *supply, size_t emptied, size_t held, bool has_budget);
// Lets the pool grow to no more than `size`, or what it has already. Returns that size.
uint64_t supply_limit(struct supply *supply, uint64_t size);
