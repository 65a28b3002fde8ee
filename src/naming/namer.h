// Numbers the inlined functions, files and positions that naming adds to a trace, each once.
#pragma once

#include "code/source.h"
#include "trace/trace.h"
#include "trace/writer.h"

struct namer {
	const struct trace *trace;
	struct trace_writer *writer;
	uint32_t function_count, text_count, position_count; // with those that have been added
	struct map function_by_key, text_by_hash, position_by_key;
	struct map function_by_symbol; // spares demangling

	// The module in hand
	uint32_t module;
	const struct binary *binary; // or NULL
	struct sources *sources;
	index_vec functions; // the trace's that have code of their own there, by address
};

void namer_init(struct namer *namer, const struct trace *trace, struct trace_writer *writer);
void namer_deinit(struct namer *namer);
// Returns the position of the first frame, which is the innermost.
uint32_t namer_position(struct namer *namer, const struct source_frame *frames, size_t count);
// The one of `functions` that begins at the address, or NO_INDEX.
uint32_t namer_function_at(const struct namer *namer, uint64_t address);
