// Reads untrusted little-endian bytes. A read past the end yields zero and sets `failed`, which stays set, so a
// parser checks once, after a group of reads.
#pragma once

#include <string.h>

#include "base/util.h"

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	if (!bytes)
		return (struct cursor){.failed = size != 0};
	return (struct cursor){.at = bytes, .end = (const uint8_t *)bytes + size};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->failed = true;
	cursor->at = cursor->end;
}

// Returns the next `size` bytes, or NULL.
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
	if (UNLIKELY(size > cursor_left(cursor))) {
		cursor_fail(cursor);
		return NULL;
	}
	const uint8_t *bytes = cursor->at;
	if (size)
		cursor->at += size;
	return bytes;
}

static inline struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
	return cursor_over(cursor_take(cursor, size), size);
}

// Gives zeros if there are not so many bytes.
static inline void cursor_copy(struct cursor *cursor, void *out, size_t size)
{
	const uint8_t *bytes = cursor_take(cursor, size);
	if (size && bytes)
		__builtin_memcpy(out, bytes, size);
	else if (size)
		__builtin_memset(out, 0, size);
}

static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;
	const uint8_t *bytes = cursor_take(cursor, size);
	if (bytes)
		__builtin_memcpy(&value, bytes, size); // stays inline in a freestanding build
	return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	return (uint32_t)cursor_unsigned(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	return cursor_unsigned(cursor, 8);
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = cursor_u8(cursor);
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	cursor_fail(cursor);
	return 0;
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
	const uint8_t *start = cursor->at;
	uint64_t value = cursor_uleb(cursor);
	size_t bits = 7 * (size_t)(cursor->at - start);
	if (!cursor->failed && bits < 64 && (value >> (bits - 1)))
		value |= UINT64_MAX << bits;
	return (int64_t)value;
}

// Returns a NUL-terminated string inside the bytes, or "".
static inline const char *cursor_string(struct cursor *cursor)
{
	const uint8_t *nul = cursor_left(cursor) ? memchr(cursor->at, 0, cursor_left(cursor)) : NULL;
	if (!nul) {
		cursor_fail(cursor);
		return "";
	}
	return (const char *)cursor_take(cursor, (size_t)(nul - cursor->at) + 1);
}
