// The trace file. docs/trace-format.md describes it. Every number here is permanent: add, but never reuse or change.
#pragma once

#include "base/util.h"

#define TRACE_MAGIC "\x89weft\r\n\x1a"
#define TRACE_VERSION 1

struct file_header {
	char magic[8];
	uint32_t version, reserved;
};

enum chunk_type {
	CHUNK_RECORDS = 1,
	CHUNK_EVENTS = 2,
};

struct chunk_header {
	uint32_t type, size;
	uint64_t checksum; // XXH3 of the payload, seeded with the two fields above
};

// A reader refuses anything larger, so a damaged file cannot make it allocate without bound.
#define MAX_CHUNK_SIZE (64U << 20)
#define MAX_CHUNK_EVENTS (2U << 20)
#define MAX_NAME_LENGTH 16384
#define MAX_ALIASES 64

enum record_type {
	RECORD_START = 1,
	RECORD_END = 2,
	RECORD_PROCESS = 3,
	RECORD_THREAD = 4,
	RECORD_THREAD_NAME = 5,
	RECORD_MODULE = 6,
	RECORD_MODULE_COUNTS = 7,
	RECORD_SKIPPED = 8,
	RECORD_FUNCTION = 9,
	RECORD_SOURCE = 10,
	RECORD_NOTICE = 11,
};

enum clock_kind {
	CLOCK_KIND_TSC = 0,
	CLOCK_KIND_KERNEL = 1,
};

enum column {
	COLUMN_RUNS,
	COLUMN_SHAPES,
	COLUMN_SYMBOLS,
	COLUMN_DELTAS,
	COLUMN_EXTRAS,
	COLUMN_COUNT,
};

// These send the reader to the extras column.
#define SYMBOL_ESCAPE UINT16_MAX
#define DELTA_ESCAPE UINT8_MAX

enum event_kind {
	EVENT_PROBE = 0, // nothing happened, but a probe ran
	EVENT_ENTER = 1, // the detail is the function
	EVENT_EXIT = 2,
	EVENT_TAIL = 3,
	EVENT_TAIL_BLIND = 4,
	// The rest carry a value.
	EVENT_SWITCH = 16, // the new stack pointer; the detail is EVENT_SWITCH_ flags
	EVENT_STALL = 17,  // nanoseconds
	EVENT_LOST = 18,
	EVENT_SIGNAL_STACK = 19,
	EVENT_SPAWN = 20,
	EVENT_BORN = 21,
	EVENT_END = 22,     // an enum end_reason
	EVENT_SUSPEND = 23, // the stack pointer that a switch is about to replace
};

#define FIRST_EVENT_WITH_VALUE 16
#define EVENT_SWITCH_RETURNS 1
#define EVENT_SWITCH_SAVES 2

enum end_reason {
	END_THREAD = 0,
	END_PROCESS = 1, // exit, a crash, or exec
	END_RECORDING = 2,
};

// What many events have in common.
struct shape {
	uint32_t kind, detail;
	uint32_t sp_change; // since the thread's previous event, modulo 2^32
};

struct trace_start {
	uint64_t wall_ns; // since 1970
	uint64_t clock, precise, attached;
	uint64_t probe_cost_ps, probe_error_ps; // for each event
	const char *version, *host, *command;
};

struct trace_end {
	uint64_t duration_ns, events, calls, lost_events;
	uint64_t failed; // some process could not be followed to its end
};
