// Stores many small things that are never freed singly, each known by a 32-bit number. 0 stands for none.
// The workers of one parallel_for() may put and get at the same time.
#pragma once

#include "base/parallel.h"
#include "base/vec.h"

#define ARENA_OFFSET_BITS 12
#define ARENA_ALIGNMENT 8

struct arena_block {
	uint8_t *bytes;
	uint64_t size;
};

struct arena_writer;

// A zeroed one is empty.
struct arena {
	VEC(struct arena_block) blocks;
	struct arena_writer *writers[MAX_WORKERS];
	pthread_mutex_t lock;
	uint8_t *adopted; // holds the first blocks
	size_t adopted_count;
};

void arena_deinit(struct arena *arena);
// Replaces what it holds by blocks of these sizes, which lie one after another in `bytes`. Takes that over.
void arena_adopt(struct arena *arena, uint8_t *bytes, const uint64_t *sizes, size_t count);
// Must come before a parallel_for() that puts so many things.
void arena_prepare(struct arena *arena, size_t count);
// Stores `head` followed by `tail`. A `constant` thing is never changed, so it may share the place of an equal one.
uint32_t arena_put(struct arena *arena, const void *head, size_t head_size, const void *tail, size_t tail_size,
		   bool constant);

static inline void *arena_get(const struct arena *arena, uint32_t number)
{
	uint32_t block = (number >> ARENA_OFFSET_BITS) - 1;
	size_t position = number & ((1U << ARENA_OFFSET_BITS) - 1);
	return arena->blocks.items[block].bytes + position * ARENA_ALIGNMENT;
}
