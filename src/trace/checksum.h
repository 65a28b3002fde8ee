// The checksum of a chunk, for the writer and the reader.
#pragma once

#include <xxhash.h>

#include "trace/format.h"

// It covers the header's type and size too.
static inline uint64_t chunk_checksum(const struct chunk_header *header, const void *payload)
{
	return XXH3_64bits_withSeed(payload, header->size, (uint64_t)header->size << 32 | header->type);
}
