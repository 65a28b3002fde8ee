// Writes Thrift's compact protocol, in which Parquet describes its files. A struct's fields must come in order.
#pragma once

#include "base/bytes.h"

#define THRIFT_DEPTH 8

enum thrift_type {
	THRIFT_I32 = 5,
	THRIFT_I64 = 6,
	THRIFT_BINARY = 8,
	THRIFT_LIST = 9,
	THRIFT_STRUCT = 12,
};

// It starts with the first field. Wherever a field's number is 0, the value is a list's element or stands alone.
struct thrift {
	byte_vec *out;
	unsigned depth;
	unsigned last_fields[THRIFT_DEPTH];
};

void thrift_i32(struct thrift *thrift, unsigned field, int32_t value);
void thrift_i64(struct thrift *thrift, unsigned field, int64_t value);
void thrift_binary(struct thrift *thrift, unsigned field, const void *bytes, size_t size);
void thrift_string(struct thrift *thrift, unsigned field, const char *text);
// So many elements must follow.
void thrift_list(struct thrift *thrift, unsigned field, enum thrift_type type, size_t count);
void thrift_open(struct thrift *thrift, unsigned field);
void thrift_close(struct thrift *thrift);

static inline uint64_t zigzag(int64_t value)
{
	return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}
