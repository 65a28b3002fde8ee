// A growable run of bytes, and the encodings that base/cursor.h reads back.
#pragma once

#include "base/error.h"
#include "base/vec.h"

typedef VEC(uint8_t) byte_vec;

#define LONGEST_LEB 10

static inline void bytes_append(byte_vec *bytes, const void *data, size_t size)
{
	if (!size)
		return;
	VEC_RESERVE(bytes, bytes->count + size);
	memcpy(bytes->items + bytes->count, data, size);
	bytes->count += size;
}

static inline void bytes_uleb(byte_vec *bytes, uint64_t value)
{
	VEC_RESERVE(bytes, bytes->count + LONGEST_LEB);
	uint8_t *at = bytes->items + bytes->count;
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	bytes->count = (size_t)(at - bytes->items);
}

// There must be room for the longest. Returns the number's end. It has no loop, whose length could not be predicted.
static inline uint8_t *put_sleb(uint8_t *at, int64_t value)
{
	unsigned value_bits = (unsigned)(63 - __builtin_clrsbll(value));
	unsigned last = value_bits * 37 >> 8; // divides by 7
	// Spread the low 56 bits over eight bytes, by halves, and say in each that another follows.
	uint64_t bytes = (uint64_t)value;
	bytes = (bytes & 0xfffffff) | (bytes << 4 & 0x0fffffff00000000);
	bytes = (bytes & 0x00003fff00003fff) | (bytes << 2 & 0x3fff00003fff0000);
	bytes = (bytes & 0x007f007f007f007f) | (bytes << 1 & 0x7f007f007f007f00) | 0x8080808080808080;
	memcpy(at, &bytes, sizeof(bytes));
	at[8] = (uint8_t)(value >> 56 | 0x80);
	at[last] = (uint8_t)(value >> 7 * last & 0x7f);
	return at + last + 1;
}

// A vector as it is in memory, for this very build to read back. The second replaces the items.
#define BYTES_APPEND_VEC(bytes, vec)                                                                                   \
	(bytes_uleb(bytes, (vec)->count), bytes_append(bytes, (vec)->items, VEC_BYTES(vec)))
#define CURSOR_READ_VEC(cursor, vec)                                                                                   \
	do {                                                                                                           \
		size_t read_count = cursor_uleb(cursor);                                                               \
		VEC_RESERVE(vec, read_count);                                                                          \
		(vec)->count = read_count;                                                                             \
		cursor_copy(cursor, (vec)->items, VEC_BYTES(vec));                                                     \
	} while (0)

void bytes_sleb(byte_vec *bytes, int64_t value);
// Includes the NUL.
void bytes_string(byte_vec *bytes, const char *text);
// These append a whole file, such as one in /proc whose size is unknown, and put an uncounted NUL after it.
bool bytes_read_all(byte_vec *bytes, int fd);
struct error *bytes_read_file(byte_vec *bytes, const char *path);
