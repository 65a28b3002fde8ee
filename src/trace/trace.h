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
	bool interprets;    // some stack has an interpreted function within one of its own
};

// Only functions that ran, or that some event names, are in a trace.
struct trace_function {
	uint32_t module, line;
	uint64_t address;
	const char *symbols; // raw names, one after another, the one to show first
	uint16_t symbol_count;
	uint8_t demoted;          // the furthest enum demotion, in any process
	bool untraced;            // it is here only because a stack or a task names it
	uint8_t flags;            // enum function_flag
	const char *file;         // or NULL
	char *name, *marked_name; // cached by the functions below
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

typedef VEC(struct trace_frame) trace_frame_vec;

// A frame as it was recorded, which may stand for several functions or for none. See places.h.
struct unwound_frame {
	uint32_t caller, function; // as above
	uint32_t place;            // plus one; or 0
	uint32_t stack;            // the trace_frame that it comes to, plus one; or 0
};

// Where in a function some stack has been.
struct trace_place {
	uint32_t function; // NO_INDEX in code that was made at run time
	uint32_t position; // plus one; or 0
	uint64_t address;  // in its module's file, and within an instruction. In an interpreted function, a line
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
	uint64_t chunks_end; // of those that could be read
	uint32_t version;
	char *damage; // why reading stops early, or NULL
	VEC(struct chunk_place) event_chunks;
	VEC(struct checkpoint_place) checkpoints;
	VEC(uint8_t *) record_bytes; // what the strings of records point into

	struct trace_start start;
	struct trace_end end; // valid if `has_end`
	bool has_start, has_end, has_stand_ins;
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
	VEC(struct unwound_frame) unwound; // what events refer to
	trace_frame_vec frames;            // the same stacks, by function alone and with what was inlined
	VEC(struct trace_place) places;
	VEC(struct trace_position) positions;
	struct map position_by_call; // by caller and callee, if all such calls are made from one inlined function
	bool is_native_only;         // inlined and interpreted functions are left out of stacks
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
	return trace->has_stand_ins && function >= trace_stand_in(trace, 0);
}

static inline bool trace_is_inlined(const struct trace *trace, uint32_t function)
{
	return function != NO_INDEX && (trace->functions.items[function].flags & FUNCTION_IS_INLINED);
}

static inline bool trace_is_interpreted(const struct trace *trace, uint32_t function)
{
	return function != NO_INDEX && (trace->functions.items[function].flags & FUNCTION_IS_INTERPRETED);
}

// Whether it has code of its own in its module's file.
static inline bool trace_has_address(const struct trace *trace, uint32_t function)
{
	unsigned others = FUNCTION_IS_INLINED | FUNCTION_IS_INTERPRETED | FUNCTION_IS_GENERATED;
	return function != NO_INDEX && !(trace->functions.items[function].flags & others) &&
	       !trace_is_stand_in(trace, function);
}

// What follows the name of an inlined function, wherever nothing else can say that it is one.
#define INLINED_MARK " [inlined]"

static inline const char *trace_function_mark(const struct trace *trace, uint32_t function)
{
	return trace_is_inlined(trace, function) ? INLINED_MARK : "";
}

// NULL if the recorder made none.
const struct trace_estimate *trace_find_estimate(const struct trace *trace, uint32_t function);
// Demangled, without parameters.
const char *trace_function_name(struct trace *trace, uint32_t function);
// The same, with its mark if it is inlined.
const char *trace_function_marked_name(struct trace *trace, uint32_t function);
// Whether it is known only as MODULE+0xOFFSET.
bool trace_function_is_nameless(const struct trace *trace, uint32_t function);
// As in "step.c:12", or NULL. The caller frees it.
char *trace_function_source(const struct trace *trace, uint32_t function);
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

// From an event's number for a frame, which is one more. Returns one of `frames`, plus one; or 0.
static inline uint32_t trace_stack_of(const struct trace *trace, uint64_t number)
{
	return number - 1 < trace->unwound.count ? trace->unwound.items[number - 1].stack : 0;
}

// The same from an OBJECT_AND_STACK.
static inline uint32_t trace_stack_in(const struct trace *trace, uint64_t value)
{
	return trace_stack_of(trace, value >> 32);
}
