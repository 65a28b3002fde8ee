// A set of addresses within a fixed range. Any thread may add; addresses outside the range are never members.
#pragma once

#include <stdatomic.h>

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
	*bitmap = (struct bitmap){start, size, must_calloc(bitmap_bytes(size), 1)};
}

static inline void bitmap_deinit(struct bitmap *bitmap)
{
	free((void *)bitmap->words);
}

static inline bool bitmap_has(const struct bitmap *bitmap, uint64_t address)
{
	uint64_t bit = address - bitmap->start;
	return bit < bitmap->size &&
	       (atomic_load_explicit(&bitmap->words[bit / 64], memory_order_relaxed) >> bit % 64 & 1);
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
	for (uint64_t bit = MAX(from, bitmap->start) - bitmap->start; bit < bitmap->size && bitmap->start + bit < to;) {
		uint64_t count = MIN(64 - bit % 64, to - bitmap->start - bit),
			 mask = UINT64_MAX >> (64 - count) % 64 << bit % 64;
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
	uint64_t bit = from - bitmap->start, shift = bit % 64;
	uint64_t bits = atomic_load_explicit(&bitmap->words[bit / 64], memory_order_relaxed) >> shift;
	if (shift + count > 64)
		bits |= atomic_load_explicit(&bitmap->words[bit / 64 + 1], memory_order_relaxed) << (64 - shift);
	return bits & UINT64_MAX >> (64 - count);
}

// No other thread may be changing those same addresses.
static inline void bitmap_set_bits(struct bitmap *bitmap, uint64_t from, unsigned count, uint64_t bits)
{
	uint64_t bit = from - bitmap->start, shift = bit % 64, changes = bits ^ bitmap_bits(bitmap, from, count);
	if (changes << shift)
		atomic_fetch_xor_explicit(&bitmap->words[bit / 64], changes << shift, memory_order_relaxed);
	if (shift && changes >> (64 - shift))
		atomic_fetch_xor_explicit(&bitmap->words[bit / 64 + 1], changes >> (64 - shift), memory_order_relaxed);
}

// The first member in [from, to), or `to`.
static inline uint64_t bitmap_next(const struct bitmap *bitmap, uint64_t from, uint64_t to)
{
	for (uint64_t at = MAX(from, bitmap->start); at < to && at - bitmap->start < bitmap->size;) {
		uint64_t bit = at - bitmap->start;
		uint64_t word = atomic_load_explicit(&bitmap->words[bit / 64], memory_order_relaxed) >> bit % 64;
		if (word)
			return MIN(to, at + (unsigned)__builtin_ctzll(word));
		at += 64 - bit % 64;
	}
	return to;
}
