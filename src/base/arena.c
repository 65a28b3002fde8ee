#include "base/arena.h"

#include <xxhash.h>

enum {
	BLOCK_BYTES = ARENA_ALIGNMENT << ARENA_OFFSET_BITS,
	RECENT_COUNT = 512,
	LARGEST_SHARED = 256,
};

struct arena_writer {
	uint32_t block; // plus one
	struct {
		uint32_t number, size;
	} recent[RECENT_COUNT];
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
	for (size_t i = 0; i < count; bytes += sizes[i++])
		VEC_PUSH(&arena->blocks, (struct arena_block){bytes, sizes[i]});
}

void arena_prepare(struct arena *arena, size_t count)
{
	VEC_RESERVE(&arena->blocks, arena->blocks.count + count);
}

static uint32_t add_block(struct arena *arena, size_t size)
{
	LOCK_SCOPE(&arena->lock);
	VEC_PUSH(&arena->blocks, (struct arena_block){must_realloc(NULL, size, 1), 0});
	return (uint32_t)arena->blocks.count;
}

static uint32_t allocate(struct arena *arena, struct arena_writer *writer, size_t size)
{
	uint32_t block = writer->block;
	if (size > BLOCK_BYTES / 4)
		block = add_block(arena, size);
	else if (!block || arena->blocks.items[block - 1].size + size > BLOCK_BYTES)
		block = writer->block = add_block(arena, BLOCK_BYTES);
	uint64_t *used = &arena->blocks.items[block - 1].size;
	*used += size;
	return block << ARENA_OFFSET_BITS | (uint32_t)((*used - size) / ARENA_ALIGNMENT);
}

uint32_t arena_put(struct arena *arena, const void *head, size_t head_size, const void *tail, size_t tail_size,
		   bool constant)
{
	struct arena_writer **writer = &arena->writers[parallel_worker()];
	if (!*writer)
		*writer = NEW(struct arena_writer);
	size_t size = head_size + tail_size, padded = align_up(size, ARENA_ALIGNMENT);
	uint8_t joined[LARGEST_SHARED];
	__typeof__(*(*writer)->recent) *recent = NULL;
	if (constant && size <= sizeof(joined)) {
		memcpy(mempcpy(joined, head, head_size), tail_size ? tail : head, tail_size);
		recent = &(*writer)->recent[XXH3_64bits(joined, size) % RECENT_COUNT];
		if (recent->size == size && !memcmp(arena_get(arena, recent->number), joined, size))
			return recent->number;
	}
	uint32_t number = allocate(arena, *writer, padded);
	uint8_t *bytes = arena_get(arena, number);
	memset(bytes + padded - ARENA_ALIGNMENT, 0, ARENA_ALIGNMENT);
	memcpy(mempcpy(bytes, head, head_size), tail_size ? tail : head, tail_size);
	if (recent)
		*recent = (__typeof__(*recent)){number, (uint32_t)size};
	return number;
}
