// Builds what a cursor reads.
#pragma once

#include "base/error.h"
#include "base/vec.h"

typedef VEC(uint8_t) byte_vec;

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
	VEC_RESERVE(bytes, bytes->count + 10);
	uint8_t *at = bytes->items + bytes->count;
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	bytes->count = (size_t)(at - bytes->items);
}
// There must be room for 10 bytes. Returns their end.
static inline uint8_t *put_sleb(uint8_t *at, int64_t value)
{
	for (; (uint64_t)value + 64 >= 128; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)(value & 0x7f);
	return at;
}

void bytes_sleb(byte_vec *bytes, int64_t value);
// Includes the NUL.
void bytes_string(byte_vec *bytes, const char *text);
// These append a whole file, such as one in /proc whose size is unknown, and put an uncounted NUL after it.
bool bytes_read_all(byte_vec *bytes, int fd);
struct error *bytes_read_file(byte_vec *bytes, const char *path);
