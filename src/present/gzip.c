#include "present/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
	WINDOW_BITS = 15,
	WITH_GZIP_HEADER = 16,
	MEMORY_LEVEL = 8,
	LEVEL = 4,
	STEP_SIZE = 1 << 20,
};

void gzip_append(byte_vec *out, const void *bytes, size_t size)
{
	z_stream stream = {.next_in = bytes};
	// With these arguments it fails only for lack of memory.
	if (deflateInit2(&stream, LEVEL, Z_DEFLATED, WINDOW_BITS + WITH_GZIP_HEADER, MEMORY_LEVEL, Z_DEFAULT_STRATEGY))
		out_of_memory();
	for (int status = Z_OK; status != Z_STREAM_END; out->count += STEP_SIZE - stream.avail_out) {
		size_t left = size - stream.total_in;
		VEC_RESERVE(out, out->count + STEP_SIZE);
		stream.next_out = out->items + out->count;
		stream.avail_out = STEP_SIZE;
		stream.avail_in = (uInt)MIN(left, STEP_SIZE);
		status = deflate(&stream, left <= STEP_SIZE ? Z_FINISH : Z_NO_FLUSH);
	}
	deflateEnd(&stream);
}
