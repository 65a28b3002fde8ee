#include "present/thrift.h"

#include <assert.h>

enum {
	// What half a byte holds.
	LARGEST_SHORT = 15
};

static void begin_field(struct thrift *thrift, unsigned field, enum thrift_type type)
{
	if (!field)
		return;
	unsigned *last = &thrift->last_fields[thrift->depth];
	assert(field > *last && field - *last <= LARGEST_SHORT);
	VEC_PUSH(thrift->out, (uint8_t)((field - *last) << 4 | type));
	*last = field;
}

void thrift_i32(struct thrift *thrift, unsigned field, int32_t value)
{
	begin_field(thrift, field, THRIFT_I32);
	bytes_uleb(thrift->out, zigzag(value));
}

void thrift_i64(struct thrift *thrift, unsigned field, int64_t value)
{
	begin_field(thrift, field, THRIFT_I64);
	bytes_uleb(thrift->out, zigzag(value));
}

void thrift_binary(struct thrift *thrift, unsigned field, const void *bytes, size_t size)
{
	begin_field(thrift, field, THRIFT_BINARY);
	bytes_uleb(thrift->out, size);
	bytes_append(thrift->out, bytes, size);
}

void thrift_string(struct thrift *thrift, unsigned field, const char *text)
{
	thrift_binary(thrift, field, text, strlen(text));
}

void thrift_list(struct thrift *thrift, unsigned field, enum thrift_type type, size_t count)
{
	begin_field(thrift, field, THRIFT_LIST);
	VEC_PUSH(thrift->out, (uint8_t)(MIN(count, LARGEST_SHORT) << 4 | type));
	if (count >= LARGEST_SHORT)
		bytes_uleb(thrift->out, count);
}

void thrift_open(struct thrift *thrift, unsigned field)
{
	begin_field(thrift, field, THRIFT_STRUCT);
	assert(thrift->depth + 1 < THRIFT_DEPTH);
	thrift->last_fields[++thrift->depth] = 0;
}

void thrift_close(struct thrift *thrift)
{
	VEC_PUSH(thrift->out, 0);
	thrift->depth--;
}
