// What the reader of a trace's file asks of features.
#pragma once

#include "trace/trace.h"

#define MAX_RECORD_NUMBERS 16

// Nothing in it has been checked. Its strings last as long as the trace.
struct record {
	uint64_t type;
	uint64_t numbers[MAX_RECORD_NUMBERS]; // those that the record lacks are 0
	struct cursor strings;
};

// "" if it has no such string.
static inline const char *record_string(const struct record *record, unsigned index)
{
	struct cursor strings = record->strings;
	for (unsigned i = 0; i < index; i++)
		cursor_string(&strings);
	return cursor_string(&strings);
}

struct trace_hooks {
	// An open trace has so many bytes for the feature in `features`, zeroed at first.
	size_t state_size;
	// Gets each record of a type that the core does not know. Returns false if the type is the feature's and the
	// record makes no sense, which counts as damage.
	bool (*read_record)(struct trace *trace, const struct record *record);
	void (*deinit_state)(void *state);
};
