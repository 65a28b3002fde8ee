// What a trace's records say: its processes, threads, functions and so on. reader.h fills this from a file.
#pragma once

#include "base/bytes.h"
#include "base/cursor.h"
#include "base/feature.h"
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
	bool ran_unpatched; // in some process
};

// Only functions that ran, or that some event names, are in a trace.
struct trace_function {
	uint32_t module, line;
	uint64_t address;
	const char *symbols; // raw names, one after another, the one to show first
	uint16_t symbol_count;
	uint8_t demoted;  // the furthest enum demotion, in any process
	bool untraced;    // it is here only because a stack or a task names it
	const char *file; // or NULL
	char *name;       // cached by trace_function_name()
};

// What a sample's frames are called where no function is known.
enum stand_in {
	STAND_IN_UNKNOWN,
	STAND_IN_KERNEL,
	STAND_IN_COUNT,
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
	char *damage; // why reading stops early, or NULL
	VEC(struct chunk_place) event_chunks;
	VEC(struct checkpoint_place) checkpoints;
	VEC(uint8_t *) record_bytes; // what the strings of records point into

	struct trace_start start;
	struct trace_end end; // valid if `has_end`
	bool has_start, has_end;
	bool has_tasks;      // some module has a runtime that schedules tasks
	bool flags_untraced; // so a function without that flag was traced

	VEC(struct trace_process) processes;
	VEC(struct trace_thread) threads;
	VEC(struct trace_task) tasks; // those that were there before the recording
	VEC(struct trace_module) modules;
	VEC(struct trace_function) functions;
	index_vec roots; // the functions that the recorder's --under named
	VEC(struct trace_skipped) skipped;
	VEC(struct trace_demotion) demotions; // by time
	VEC(struct trace_estimate) estimates;
	struct map estimate_by_function;
	VEC(struct trace_frame) frames;
	VEC(const char *) texts;
	VEC(const char *) notices;
	VEC(const char *) gaps; // those of the notices that name something that ran unseen

	// A snapshot says why it was taken, and holds only what came after its first checkpoint.
	const char *snapshot_cause;
	uint64_t from_ns;
	address_vec cut_starts_ns; // when each call of that checkpoint began, in its order; older traces do not say

	void *features[MAX_FEATURES]; // what each has made of its own records; all NULL in a recorder's outline
};

static inline bool trace_has_samples(const struct trace *trace)
{
	return trace->start.sample_source != SAMPLED_NOT;
}

// A trace with samples has these as its last functions, in a last module that has no name. No record tells of them.
static inline uint32_t trace_stand_in(const struct trace *trace, enum stand_in which)
{
	return (uint32_t)trace->functions.count - STAND_IN_COUNT + which;
}

static inline bool trace_is_stand_in(const struct trace *trace, uint32_t function)
{
	return trace_has_samples(trace) && function >= trace_stand_in(trace, 0);
}

// NULL if the recorder made none.
const struct trace_estimate *trace_find_estimate(const struct trace *trace, uint32_t function);
// Demangled, without parameters.
const char *trace_function_name(struct trace *trace, uint32_t function);
// Whether it is known only as MODULE+0xOFFSET.
bool trace_function_is_nameless(const struct trace *trace, uint32_t function);
// A process that execs has a record for each program, and counts once.
uint64_t trace_count_processes(const struct trace *trace);
// The file name in a process's command. The caller frees it.
char *trace_program_name(const struct trace *trace, uint32_t process);

static inline uint32_t trace_process_of(const struct trace *trace, uint32_t thread)
{
	return trace->threads.items[thread].process;
}

static inline uint32_t trace_pid_of(const struct trace *trace, uint32_t thread)
{
	return trace->processes.items[trace_process_of(trace, thread)].pid;
}

// The file name of the function's module.
static inline const char *trace_module_name_of(const struct trace *trace, uint32_t function)
{
	return trace->modules.items[trace->functions.items[function].module].name;
}

// The same, or NULL for a stand-in.
static inline const char *trace_module_name_or_null(const struct trace *trace, uint32_t function)
{
	return trace_is_stand_in(trace, function) ? NULL : trace_module_name_of(trace, function);
}

// From an event's number for it, which is one more; NO_INDEX if there is none.
static inline uint32_t trace_function_in(const struct trace *trace, uint64_t number)
{
	return number <= trace->functions.count ? (uint32_t)number - 1 : NO_INDEX;
}

// The stack of an OBJECT_AND_STACK, or 0 if the trace does not have it.
static inline uint32_t trace_stack_in(const struct trace *trace, uint64_t value)
{
	uint32_t stack = (uint32_t)(value >> 32);
	return stack <= trace->frames.count ? stack : 0;
}
