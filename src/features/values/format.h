// What values add to a trace. Every number here is permanent.
#pragma once

#include "base/util.h"
#include "features/table.h"

// How a captured value is to be read.
enum value_type {
	VALUE_UNKNOWN = 0,
	VALUE_SIGNED = 1,
	VALUE_UNSIGNED = 2,
	VALUE_POINTER = 3,
	VALUE_BOOL = 4,
	VALUE_FLOAT = 5,
	VALUE_STRING = 6,
	VALUE_LENGTH = 7, // of a slice
	VALUE_HEX = 8,    // unsigned, and shown that way to people
	VALUE_TYPE_COUNT,
};

// What the agent has read through a probe's captured words.
// Each read is a byte, `word << 2 | state`, then a size in two, and that many bytes.
#define READ_HEADER_SIZE 3

enum read_state {
	READ_WHOLE = 0,
	READ_CUT = 1,
	READ_FAILED = 2,
	READ_MISSING = 3, // the word itself could not be loaded
};

enum parameter_role {
	ROLE_ARGUMENT = 0,
	ROLE_RESULT = 1,
	ROLE_PROBE_ARGUMENT = 2,
	PARAMETER_ROLE_COUNT,
};

struct trace_parameter {
	const char *name;     // "" if it has none
	uint32_t enumeration; // its number plus one, or 0
	uint8_t type, size;   // enum value_type; bytes
	uint8_t word;         // of its event's
};

struct trace_writer;

// Returns the probe's number.
uint32_t trace_write_static_probe(struct trace_writer *writer, const char *name);
// The first one of an enumeration begins it.
void trace_write_enumerator(struct trace_writer *writer, uint32_t enumeration, uint64_t value, const char *name);
// One owner's parameters of one role come in order, one after another.
void trace_write_parameter(struct trace_writer *writer, enum parameter_role role, uint32_t owner,
			   const struct trace_parameter *parameter);
