// Reads a trace: its records at once, and its events a chunk at a time.
#pragma once

#include "base/bytes.h"
#include "base/cursor.h"
#include "base/map.h"
#include "trace/format.h"

struct trace_process {
	uint32_t pid, parent_pid;
	const char *command;
	enum process_origin origin;
};

struct trace_thread {
	uint32_t process, tid;
	const char *name;
};

struct trace_module {
	const char *path, *name, *build_id;
	uint64_t selected, traced;
};

// Only functions that ran, or that some event names, are in a trace.
struct trace_function {
	uint32_t module, line;
	uint64_t address;
	const char *symbols; // raw names, one after another, the one to show first
	uint16_t symbol_count;
	uint8_t demoted;  // the furthest enum demotion, in any process
	bool untraced;    // it is here only because a stack or a goroutine names it
	const char *file; // or NULL
	char *name;       // cached by trace_function_name()
};

struct trace_skipped {
	uint32_t module;
	uint64_t address;
	const char *symbol, *reason;
};

struct trace_frame {
	uint32_t caller;   // an earlier frame, plus one; or 0
	uint32_t function; // NO_INDEX outside any
};

struct trace_lock {
	uint64_t address;
	uint32_t process, kind;
	uint32_t stack;   // where it was first used: a frame, plus one; or 0
	const char *name; // or NULL
};

struct trace_enumerator {
	uint64_t value;
	const char *name;
};

// Some consecutive items.
struct trace_range {
	uint32_t first, count;
};

struct chunk_place {
	uint64_t offset;
	struct chunk_header header;
};

struct checkpoint_place {
	uint64_t time_ns; // no event before it is later
	struct chunk_place chunk;
	size_t next_events; // the index of the chunk that follows
};

struct trace {
	char *path;
	int fd;
	uint64_t size;
	uint32_t version;
	struct trace_start start;
	struct trace_end end; // valid if `has_end`
	bool has_start, has_end, has_tasks;
	bool marks_untraced; // so a function that is not marked was traced
	char *damage;        // why reading stops early, or NULL
	VEC(struct trace_process) processes;
	VEC(struct trace_thread) threads;
	VEC(struct trace_module) modules;
	VEC(struct trace_function) functions;
	VEC(struct trace_skipped) skipped;
	VEC(const char *) notices;
	VEC(const char *) gaps; // those of the notices that name something that ran unseen
	VEC(const char *) texts;
	VEC(struct trace_task) goroutines;
	VEC(struct trace_frame) frames;
	VEC(struct trace_lock) locks;
	VEC(const char *) markers; // the names of static probes
	VEC(struct trace_parameter) parameters;
	VEC(struct trace_range) parameter_lists;
	struct map list_by_owner;
	VEC(struct trace_enumerator) enumerators;
	VEC(struct trace_range) enumerations;
	VEC(struct chunk_place) event_chunks;
	VEC(struct checkpoint_place) checkpoints;
	VEC(struct trace_demotion) demotions; // by time
	index_vec roots;
	// A snapshot says why it was taken, and holds only what came after its first checkpoint.
	const char *snapshot_cause;
	uint64_t from_ns;
	address_vec cut_starts_ns;   // when each call of that checkpoint began, in its order; older traces do not say
	VEC(uint8_t *) record_bytes; // what the strings above point into
};

// A file that is cut short or damaged opens, up to its last whole chunk.
struct error *trace_open(const char *path, struct trace **out);
void trace_destroy(struct trace *trace);
// Demangled, without parameters.
const char *trace_function_name(struct trace *trace, uint32_t function);
// A process that execs has a record for each program, and counts once.
uint64_t trace_count_processes(const struct trace *trace);
// The file name in a process's command. The caller frees it.
char *trace_program_name(const struct trace *trace, uint32_t process);
// Whether it is known only as MODULE+0xOFFSET.
bool trace_function_is_nameless(const struct trace *trace, uint32_t function);
// Of `parameters`. The owner is a function or a static probe.
struct trace_range trace_parameters_of(const struct trace *trace, enum parameter_role role, uint32_t owner);
// Replaces any damage noted before. Any thread may call this.
void trace_mark_damaged(struct trace *trace, uint64_t offset, const char *what);

// The two halves of a OBJECT_AND_STACK, or NO_INDEX and 0 for what the trace does not have.
static inline uint32_t trace_lock_in(const struct trace *trace, uint64_t value)
{
	return (uint32_t)value <= trace->locks.count ? (uint32_t)value - 1 : NO_INDEX;
}

static inline uint32_t trace_stack_in(const struct trace *trace, uint64_t value)
{
	return value >> 32 <= trace->frames.count ? (uint32_t)(value >> 32) : 0;
}

// Reusable buffers for one chunk.
struct chunk_columns {
	byte_vec packed, columns[COLUMN_COUNT];
	void *decompressor;
};

// Returns false if the chunk is damaged. Any thread may call this.
bool trace_read_columns(const struct trace *trace, const struct chunk_place *place, size_t count,
			struct chunk_columns *out);
void chunk_columns_deinit(struct chunk_columns *columns);

static inline uint32_t trace_pid_of(const struct trace *trace, uint32_t thread)
{
	return trace->processes.items[trace->threads.items[thread].process].pid;
}

// From an event's number for it, which is one more; NO_INDEX if there is none.
static inline uint32_t trace_function_in(const struct trace *trace, uint64_t number)
{
	return number <= trace->functions.count ? (uint32_t)number - 1 : NO_INDEX;
}
