// The programs and libraries that a trace is of, where this machine has them as they were.
#pragma once

#include "code/binary.h"
#include "trace/trace.h"

// It starts with its first field.
struct originals {
	const struct trace *trace;
	struct binary **binaries; // by module; NULL until they are needed
	struct cache *cache;
};

void originals_deinit(struct originals *originals);
// The binary has its functions found, and lasts as long as the set.
struct error *originals_find(struct originals *originals, uint32_t module, const struct binary **out);
