// The arguments and results that events carry.
#pragma once

#include "trace/reader.h"

// An event's words and reads, as it has them.
struct captured {
	uint64_t word_count;
	struct cursor bytes;
};

struct value {
	enum value_type type;
	uint64_t number; // extended to 64 bits
	double real;
	const char *name; // of an enumerator that has this number, or NULL
	// For a string. Without `text`, the number is an address that could not be read.
	const char *text;
	size_t size;
	bool cut;
};

// The parameter of that number, which is unknown if the owner has none.
struct value value_at(const struct trace *trace, struct captured captured, struct trace_range parameters,
		      size_t number);
