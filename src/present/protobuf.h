// Writes protocol buffers.
#pragma once

#include "base/bytes.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
};

static inline void proto_number(byte_vec *out, unsigned field, uint64_t number)
{
	bytes_uleb(out, field << 3 | WIRE_VARINT);
	bytes_uleb(out, number);
}

// `bits` are those of a number or a double.
static inline void proto_fixed(byte_vec *out, unsigned field, const void *bits)
{
	bytes_uleb(out, field << 3 | WIRE_FIXED64);
	bytes_append(out, bits, sizeof(uint64_t));
}

// Begins a message or a packed list, and returns what proto_close() needs to end it.
static inline size_t proto_open(byte_vec *out, unsigned field)
{
	bytes_uleb(out, field << 3 | WIRE_BYTES);
	VEC_PUSH(out, 0);
	return out->count;
}

void proto_close_long(byte_vec *out, size_t start);

static inline void proto_close(byte_vec *out, size_t start)
{
	if (LIKELY(out->count - start < 0x80))
		out->items[start - 1] = (uint8_t)(out->count - start);
	else
		proto_close_long(out, start);
}

// Escaped, so that it is valid UTF-8, and inert wherever the reader prints it.
void proto_text(byte_vec *out, unsigned field, const char *text);
