// Reads a trace's file: its records at once, and its events a chunk at a time.
#pragma once

#include "base/error.h"
#include "trace/trace.h"

// A file that is cut short or damaged opens, up to its last whole chunk.
struct error *trace_open(const char *path, struct trace **out);
// Only its records, from their chunks in memory, and with nothing concluded from them.
struct trace *trace_open_records(const byte_vec *chunks);
void trace_destroy(struct trace *trace);
// Fails for a trace that has only counts.
struct error *trace_require_times(const struct trace *trace);
struct error *trace_require_samples(const struct trace *trace);
// Replaces any damage noted before. Any thread may call this.
void trace_mark_damaged(struct trace *trace, uint64_t offset, const char *what);

// Reusable buffers for one chunk.
struct chunk_columns {
	byte_vec packed, columns[COLUMN_COUNT];
	void *decompressor;
};

// Unpacks the chunk's first `count` columns. Returns false if it is damaged. Any thread may call this.
bool trace_read_columns(const struct trace *trace, const struct chunk_place *place, size_t count,
			struct chunk_columns *out);
// The same for a chunk's payload that is in memory.
bool chunk_columns_unpack(struct cursor payload, size_t count, struct chunk_columns *out);
void chunk_columns_deinit(struct chunk_columns *columns);
