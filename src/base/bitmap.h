// A set of addresses within a fixed range. Any thread may add; addresses outside the range are never members.
#pragma once

#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"

struct bitmap {
	uint64_t start, size;
	_Atomic uint64_t *words;
};

static inline size_t bitmap_bytes(uint64_t size)
{
	return (size / 64 + 1) * sizeof(uint64_t);
}

static inline void bitmap_init(struct bitmap *bitmap, uint64_t start, uint64_t size)
{
	*bitmap = (struct bitmap){.start = start, .size = size, .words = must_calloc(bitmap_bytes(size), 1)};
}

static inline struct bitmap bitmap_copy(const struct bitmap *bitmap)
{
	struct bitmap copy;
	bitmap_init(&copy, bitmap->start, bitmap->size);
	if (bitmap->words)
		memcpy((void *)copy.words, (const void *)bitmap->words, bitmap_bytes(bitmap->size));
	return copy;
}

static inline void bitmap_deinit(struct bitmap *bitmap)
{
	free((void *)bitmap->words);
}

static inline uint64_t bitmap_word(const struct bitmap *bitmap, uint64_t index)
{
	return atomic_load_explicit(&bitmap->words[index], memory_order_relaxed);
}

static inline bool bitmap_has(const struct bitmap *bitmap, uint64_t address)
{
	uint64_t bit = address - bitmap->start;
	return bit < bitmap->size && (bitmap_word(bitmap, bit / 64) >> bit % 64 & 1);
}

static inline void bitmap_add(struct bitmap *bitmap, uint64_t address)
{
	uint64_t bit = address - bitmap->start;
	if (bit < bitmap->size && !bitmap_has(bitmap, address))
		atomic_fetch_or_explicit(&bitmap->words[bit / 64], UINT64_C(1) << bit % 64, memory_order_relaxed);
}

// Adds or removes [from, to).
static inline void bitmap_fill(struct bitmap *bitmap, uint64_t from, uint64_t to, bool members)
{
	uint64_t bit = MAX(from, bitmap->start) - bitmap->start;
	while (bit < bitmap->size && bitmap->start + bit < to) {
		uint64_t count = MIN(64 - bit % 64, to - bitmap->start - bit);
		uint64_t low_bits = UINT64_MAX >> (64 - count) % 64;
		uint64_t mask = low_bits << bit % 64;
		if (members)
			atomic_fetch_or_explicit(&bitmap->words[bit / 64], mask, memory_order_relaxed);
		else
			atomic_fetch_and_explicit(&bitmap->words[bit / 64], ~mask, memory_order_relaxed);
		bit += count;
	}
}

// The members among `count` addresses from `from`, as bits. There are 1 to 64, all within the range.
static inline uint64_t bitmap_bits(const struct bitmap *bitmap, uint64_t from, unsigned count)
{
	uint64_t bit = from - bitmap->start;
	uint64_t shift = bit % 64;
	uint64_t bits = bitmap_word(bitmap, bit / 64) >> shift;
	if (shift + count > 64)
		bits |= bitmap_word(bitmap, bit / 64 + 1) << (64 - shift);
	return bits & (UINT64_MAX >> (64 - count));
}

// No other thread may be changing those same addresses.
static inline void bitmap_set_bits(struct bitmap *bitmap, uint64_t from, unsigned count, uint64_t bits)
{
	uint64_t bit = from - bitmap->start;
	uint64_t shift = bit % 64;
	uint64_t changes = bits ^ bitmap_bits(bitmap, from, count);
	uint64_t in_first_word = changes << shift;
	uint64_t in_next_word = shift ? changes >> (64 - shift) : 0;
	if (in_first_word)
		atomic_fetch_xor_explicit(&bitmap->words[bit / 64], in_first_word, memory_order_relaxed);
	if (in_next_word)
		atomic_fetch_xor_explicit(&bitmap->words[bit / 64 + 1], in_next_word, memory_order_relaxed);
}

// The first member in [from, to), or `to`.
static inline uint64_t bitmap_next(const struct bitmap *bitmap, uint64_t from, uint64_t to)
{
	for (uint64_t at = MAX(from, bitmap->start); at < to && at - bitmap->start < bitmap->size;) {
		uint64_t bit = at - bitmap->start;
		uint64_t word = bitmap_word(bitmap, bit / 64) >> bit % 64;
		if (word)
			return MIN(to, at + (unsigned)__builtin_ctzll(word));
		at += 64 - bit % 64;
	}
	return to;
}
