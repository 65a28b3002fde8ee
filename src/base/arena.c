#include "base/arena.h"

#include <xxhash.h>

enum {
	BLOCK_BYTES = ARENA_ALIGNMENT << ARENA_OFFSET_BITS,
	RECENT_COUNT = 512,
	LARGEST_SHARED = 256,
};

struct recent_thing {
	uint32_t number, size;
};

// Each worker fills a block of its own, so it needs the lock only to start another.
struct arena_writer {
	uint32_t block;                           // its index plus one
	struct recent_thing recent[RECENT_COUNT]; // constant ones, by their hashes
};

void arena_deinit(struct arena *arena)
{
	for (size_t i = arena->adopted_count; i < arena->blocks.count; i++)
		free(arena->blocks.items[i].bytes);
	free(arena->adopted);
	VEC_FREE(&arena->blocks);
	for (size_t i = 0; i < MAX_WORKERS; i++)
		free(arena->writers[i]);
	*arena = (struct arena){0};
}

void arena_adopt(struct arena *arena, uint8_t *bytes, const uint64_t *sizes, size_t count)
{
	arena_deinit(arena);
	arena->adopted = bytes;
	arena->adopted_count = count;
	for (size_t i = 0; i < count; i++) {
		VEC_PUSH(&arena->blocks, (struct arena_block){.bytes = bytes, .size = sizes[i]});
		bytes += sizes[i];
	}
}

void arena_prepare(struct arena *arena, size_t count)
{
	VEC_RESERVE(&arena->blocks, arena->blocks.count + count);
}

// Returns its index plus one.
static uint32_t add_block(struct arena *arena, size_t size)
{
	LOCK_SCOPE(&arena->lock);
	VEC_PUSH(&arena->blocks, (struct arena_block){.bytes = must_realloc(NULL, size, 1)});
	return (uint32_t)arena->blocks.count;
}

static uint32_t allocate(struct arena *arena, struct arena_writer *writer, size_t size)
{
	uint32_t block = writer->block;
	if (size > BLOCK_BYTES / 4) {
		block = add_block(arena, size);
	} else if (!block || arena->blocks.items[block - 1].size + size > BLOCK_BYTES) {
		block = add_block(arena, BLOCK_BYTES);
		writer->block = block;
	}
	uint64_t offset = arena->blocks.items[block - 1].size;
	arena->blocks.items[block - 1].size += size;
	return block << ARENA_OFFSET_BITS | (uint32_t)(offset / ARENA_ALIGNMENT);
}

static struct arena_writer *own_writer(struct arena *arena)
{
	struct arena_writer **writer = &arena->writers[parallel_worker()];
	if (!*writer)
		*writer = NEW(struct arena_writer);
	return *writer;
}

static void join(uint8_t *out, const void *head, size_t head_size, const void *tail, size_t tail_size)
{
	memcpy(out, head, head_size);
	if (tail_size)
		memcpy(out + head_size, tail, tail_size);
}

uint32_t arena_put(struct arena *arena, const void *head, size_t head_size, const void *tail, size_t tail_size,
		   bool constant)
{
	struct arena_writer *writer = own_writer(arena);
	size_t size = head_size + tail_size;
	struct recent_thing *recent = NULL;
	if (constant && size <= LARGEST_SHARED) {
		uint8_t joined[LARGEST_SHARED];
		join(joined, head, head_size, tail, tail_size);
		recent = &writer->recent[XXH3_64bits(joined, size) % RECENT_COUNT];
		if (recent->size == size && !memcmp(arena_get(arena, recent->number), joined, size))
			return recent->number;
	}
	size_t padded_size = align_up(size, ARENA_ALIGNMENT);
	uint32_t number = allocate(arena, writer, padded_size);
	uint8_t *bytes = arena_get(arena, number);
	memset(bytes + padded_size - ARENA_ALIGNMENT, 0, ARENA_ALIGNMENT);
	join(bytes, head, head_size, tail, tail_size);
	if (recent)
		*recent = (struct recent_thing){.number = number, .size = (uint32_t)size};
	return number;
}
