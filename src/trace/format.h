// The trace file. docs/trace-format.md describes it. Every number here is permanent: add, but never reuse or change.
// The numbers that are missing below belong to features.
#pragma once

#include "base/cursor.h"

#define TRACE_MAGIC "\x89weft\r\n\x1a"
#define TRACE_VERSION 2

struct file_header {
	char magic[8];
	uint32_t version, reserved;
};

enum chunk_type {
	CHUNK_RECORDS = 1,
	CHUNK_EVENTS = 2,
	CHUNK_CHECKPOINT = 3,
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
#define MAX_INLINE_DEPTH 256

#define MAX_RECORD_TYPES 64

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
	RECORD_TEXT = 12,
	RECORD_TASK = 13,
	RECORD_FRAME = 14,
	RECORD_DEMOTION = 17,
	RECORD_WINDOW = 18,
	RECORD_ESTIMATE = 22,
	RECORD_UNPATCHED_MODULE = 23,
	RECORD_PLACE = 24,
	RECORD_POSITION = 25,
	RECORD_PLACE_POSITION = 26,
	RECORD_CALL_POSITION = 27,
	RECORD_NAME = 28,
};

enum process_origin {
	ORIGIN_UNKNOWN = 0,
	ORIGIN_NEW = 1,
	ORIGIN_EXEC = 2, // a process that has a record already now runs another program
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

struct column_data {
	const void *bytes;
	size_t size;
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
	EVENT_END = 22,          // an enum end_reason; the detail is the microseconds by which it is late
	EVENT_SUSPEND = 23,      // the stack pointer that a switch is about to replace
	EVENT_TASK_RUN = 24,     // the task's id, as for the next two
	EVENT_TASK_BORROW = 25,  // it runs a callback on the stack of a thread that has no task
	EVENT_TASK_STATE = 26,   // the detail is a TASK_STATE_CHANGE
	EVENT_TASK_RELEASE = 27, // that callback is over
	EVENT_TASK_LEAVE = 28,   // the thread leaves its task; the detail may be TASK_LEAVE_STOPPED
	EVENT_TASK_FOREIGN = 29,
	EVENT_SYSCALL = 31,     // one that may sleep. The detail is its name's text, and the value an OBJECT_AND_STACK
	EVENT_SYSCALL_END = 32, // whether it slept
	EVENT_COUNT = 34,       // calls of the function in the detail, which were not timed
	EVENT_FOUND = 37,       // a call of the function in the detail was open already when weft attached

	// The rest carry more bytes after their value.
	EVENT_TASK_CREATE = 64, // the id; then the start and creating functions, each plus one, and the labels
	EVENT_TASK_LABELS = 65, // whether the task's calls go unrecorded from here; then the labels
	// The thread has just been off the CPU, for this long. Then, each plus one: the nanoseconds that it was ready
	// to run, its waker's tid, the text of that one's name, a frame, the core that it left and the one that it got,
	// and the text of the name of the thread that it got that from.
	EVENT_OFF_CPU = 67,
	// Short calls were left out just before: this many events. Then the nanoseconds that they took, and the events
	// within those.
	EVENT_ELIDED = 68,
	// So many of those were of the function in the detail. Then their times, as totals_encode() writes them.
	EVENT_TOTALS = 69,
	// These three have so many captured words. Those follow, and then what was read through them.
	EVENT_ENTER_WITH = 70,
	EVENT_EXIT_WITH = 71,
	// The thread was on the CPU, and this stands for so many nanoseconds of that. The detail is sample flags. Then
	// its stack: a frame, and a place in that frame's function, each plus one. No probe ran for it.
	EVENT_SAMPLE = 73,
};

#define FIRST_EVENT_WITH_VALUE 16
#define FIRST_EVENT_WITH_MORE 64
// In the value of an entry or exit: each word is a difference from the chunk's last such of its symbol and position.
#define WORDS_ARE_RELATIVE 64
// So few that their number and their size take a byte each.
#define MAX_RELATIVE_WORDS 12
#define WORDS_HEAD_SIZE 2
#define EVENT_SWITCH_RETURNS 1
#define EVENT_SWITCH_SAVES 2

struct relative_base {
	uint64_t words[MAX_RELATIVE_WORDS];
};

// Each runtime counts its tasks from 1, so in a trace those of a process's later runtimes start further on.
#define TASK_IDS_PER_RUNTIME UINT64_C(1000000000000)
#define MAX_RUNTIMES 16

// From 0, within its process.
static inline uint32_t task_runtime(uint64_t id)
{
	return (uint32_t)(id / TASK_IDS_PER_RUNTIME % MAX_RUNTIMES);
}

enum task_state {
	TASK_DEAD = 0,
	TASK_RUNNABLE = 1,
	TASK_RUNNING = 2,
	TASK_IN_SYSCALL = 3,
	TASK_WAITING = 4,
	TASK_STOPPED = 5, // for the collector
};

// `reason` is the number of a text, plus one; or 0.
#define TASK_STATE_CHANGE(from, to, reason) ((uint32_t)(from) | (uint32_t)(to) << 4 | (uint32_t)(reason) << 8)
#define TASK_STATE_FROM(change) ((change)&15)
#define TASK_STATE_TO(change) ((change) >> 4 & 15)
#define TASK_STATE_REASON(change) ((change) >> 8)
#define TASK_LEAVE_STOPPED 1

#define OFF_CPU_PREEMPTED 1
#define OFF_CPU_FAULT 2
#define OFF_CPU_THROTTLED 4

// `object` is what is waited for, by a feature's number for it, or NO_INDEX. `stack` is a frame, plus one; or 0.
#define OBJECT_AND_STACK(object, stack) ((uint64_t)(stack) << 32 | (uint32_t)((object) + 1))

enum kernel_kind {
	KERNEL_NONE = 0,
	KERNEL_PERF = 1,
	KERNEL_BPF = 2,
	KERNEL_KIND_COUNT,
};

enum sample_flag {
	SAMPLE_IN_WEFT = 1,   // in a stub or the agent, so the time is weft's and not its stack's
	SAMPLE_IN_KERNEL = 2, // its innermost frames are the kernel's, as far as those are known
	SAMPLE_WHOLE = 4,     // the stack reaches the thread's first function
	SAMPLE_LATE = 8,      // it comes after later events of its thread, so the calls that are open say nothing of it
};

enum sample_source {
	SAMPLED_NOT = 0,
	SAMPLED_BY_PERF = 1,
	SAMPLED_BY_PERF_USER = 2, // time in the kernel is not seen, here and in the next
	SAMPLED_BY_PTRACE = 3,
	SAMPLE_SOURCE_COUNT,
};

enum trace_feature {
	RECORDED_SCHED = 2,
	RECORDED_COUNTS = 8,
	RECORDED_BUDGET = 16,
	RECORDED_UNDER = 32,
};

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
	uint64_t features, kernel, min_duration_ns;
	uint64_t sample_source, sample_hz;
	const char *architecture; // for readers: the writer always gives its own
};

// What the recording cost the program, summed over all its processes and threads.
struct trace_overhead {
	uint64_t own_ns; // the CPU time that the program would have used untraced; 0 if none of this was measured
	uint64_t probes_ns;
	uint64_t waiting_ns; // for weft: as it starts, forks and loads libraries, and for buffers
	uint64_t paused_ns;  // the CPU time that it would have used meanwhile, at its average rate
	uint64_t sampling_ns;
};

// Past this, the error in the probes' cost is larger than what remains of the time.
#define LARGEST_KNOWN_SLOWDOWN 20

struct trace_end {
	uint64_t duration_ns, events, calls, lost_events;
	uint64_t failed;                        // some process could not be restored
	uint64_t probe_cost_ps, probe_error_ps; // better figures than the start's, unless 0
	struct trace_overhead overhead;
};

// A runtime's task that was there before the recording began. NO_INDEX stands for what is unknown.
struct trace_task {
	uint64_t id;
	uint32_t process, function, creator;
	uint32_t state, reason; // TASK_DEAD if it may have ended since
	struct cursor labels;   // a key and a value, each with a NUL after it, and so on
	uint64_t time_ns;       // when it was seen
};

enum function_flag {
	FUNCTION_IS_ROOT = 1,
	FUNCTION_IS_TRACED = 2,
	FUNCTION_IS_UNTRACED = 4, // with neither, it is not known
	FUNCTION_IS_INLINED = 8,  // it stands for all the copies of a function within others
	FUNCTION_IS_INTERPRETED = 16,
	FUNCTION_IS_GENERATED = 32, // at run time
};

// A line of source, and the function that it is part of. If that was inlined, the caller is where.
struct trace_position {
	uint32_t caller;   // an earlier position, plus one; or 0
	uint32_t function; // NO_INDEX for the one that holds the code
	uint32_t file;     // a text, or NO_INDEX
	uint32_t line;     // or 0
};

enum demotion {
	DEMOTED_NOT = 0,
	DEMOTED_TO_COUNTED = 1,
	DEMOTED_TO_UNPATCHED = 2,
};

// With DEMOTED_NOT, the function is timed again from then on.
struct trace_demotion {
	uint64_t time_ns;
	uint32_t process, function, to;
};

// How often a function was called in the whole recording, in all processes, where it was not always counted.
struct trace_estimate {
	uint32_t function;
	uint64_t calls, error;
};
