#include "present/protobuf.h"

#include "present/escape.h"

void proto_close_long(byte_vec *out, size_t start)
{
	AUTO_VEC byte_vec length = {0};
	size_t size = out->count - start;
	bytes_uleb(&length, size);
	VEC_EXTEND_TO(out, out->count + length.count - 1);
	memmove(out->items + start + length.count - 1, out->items + start, size);
	memcpy(out->items + start - 1, length.items, length.count);
}

void proto_text(byte_vec *out, unsigned field, const char *text)
{
	AUTO_FREE char *escaped = escape_text(text, "");
	size_t start = proto_open(out, field);
	bytes_append(out, escaped, strlen(escaped));
	proto_close(out, start);
}
