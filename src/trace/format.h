// The trace file. docs/trace-format.md describes it. Every number here is permanent: add, but never reuse or change.
#pragma once

#include "base/cursor.h"
#include "base/value_type.h"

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
	RECORD_GOROUTINE = 13,
	RECORD_FRAME = 14,
	RECORD_LOCK = 15,
	RECORD_LOCK_NAME = 16,
	RECORD_DEMOTION = 17,
	RECORD_WINDOW = 18,
	RECORD_ENUMERATOR = 19,
	RECORD_PARAMETER = 20,
	RECORD_MARKER = 21,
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
	EVENT_END = 22,        // an enum end_reason; the detail is the microseconds by which it is late
	EVENT_SUSPEND = 23,    // the stack pointer that a switch is about to replace
	EVENT_GO_RUN = 24,     // the goroutine's id, as for the next two
	EVENT_GO_BORROW = 25,  // it runs a callback on the stack of a thread that has no goroutine
	EVENT_GO_STATE = 26,   // the detail is a GO_STATE_CHANGE
	EVENT_GO_RELEASE = 27, // that callback is over
	EVENT_GO_LEAVE = 28,   // the thread leaves its goroutine; the detail may be GO_LEAVE_STOPPED
	EVENT_GO_IN_C = 29,
	EVENT_GC = 30,          // the detail is an enum gc_step
	EVENT_SYSCALL = 31,     // one that may sleep. The detail is its name's text, and the value a LOCK_AND_STACK
	EVENT_SYSCALL_END = 32, // whether it slept
	EVENT_LOCK = 33,        // the detail is an enum lock_step, and the value a LOCK_AND_STACK
	EVENT_COUNT = 34,       // calls of the function in the detail, which were not timed
	EVENT_ALLOCATED = 35,   // the address of a block from the heap; the detail is its size in units

	// The rest carry more bytes after their value.
	EVENT_GO_CREATE = 64, // the id; then the start and creating functions, each plus one, and the labels
	EVENT_GO_LABELS = 65, // whether the goroutine's calls go unrecorded from here; then the labels
	EVENT_GO_SIGNAL =
		66, // a request to preempt. 0; then the functions that it interrupted, innermost first, each plus one
	// The thread has just been off the CPU, for this long. Then, each plus one: the nanoseconds that it was ready
	// to run, its waker's tid, and the text of that one's name.
	EVENT_OFF_CPU = 67,
	// Short calls were left out just before: this many events. Then the nanoseconds that they took, and the events
	// within those.
	EVENT_ELIDED = 68,
	// So many of those were of the function in the detail. Then their times, as totals_encode() writes them.
	EVENT_TOTALS = 69,
	// These three have so many captured words. Those follow, and then what was read through them.
	EVENT_ENTER_WITH = 70,
	EVENT_EXIT_WITH = 71,
	EVENT_MARKER = 72, // the detail is the static probe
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

// Each Go runtime counts its goroutines from 1, so in a trace those of a process's later runtimes start further on.
#define GO_IDS_PER_RUNTIME UINT64_C(1000000000000)
#define MAX_GO_RUNTIMES 16

// From 0, within its process.
static inline uint32_t goroutine_runtime(uint64_t id)
{
	return (uint32_t)(id / GO_IDS_PER_RUNTIME % MAX_GO_RUNTIMES);
}

enum goroutine_state {
	GOROUTINE_DEAD = 0,
	GOROUTINE_RUNNABLE = 1,
	GOROUTINE_RUNNING = 2,
	GOROUTINE_IN_SYSCALL = 3,
	GOROUTINE_WAITING = 4,
	GOROUTINE_STOPPED = 5, // for the collector
};

// `reason` is the number of a text, plus one; or 0.
#define GO_STATE_CHANGE(from, to, reason) ((uint32_t)(from) | (uint32_t)(to) << 4 | (uint32_t)(reason) << 8)
#define GO_STATE_FROM(change) ((change)&15)
#define GO_STATE_TO(change) ((change) >> 4 & 15)
#define GO_STATE_REASON(change) ((change) >> 8)
#define GO_LEAVE_STOPPED 1

enum gc_step {
	GC_CYCLE_BEGIN = 0,
	GC_MARKED = 1,
	GC_SWEPT = 2,
	GC_STOP_WORLD = 3,
	GC_WORLD_STOPPED = 4,
	GC_WORLD_STARTED = 5,
	GC_ASSIST_BEGIN = 6,
	GC_ASSIST_END = 7,
	GC_SUSPEND_BEGIN = 8, // the value is the goroutine's id
	GC_SUSPEND_END = 9,
	GC_SIGNAL_SENT = 10,
	GC_SCAN_BEGIN = 11, // likewise
	GC_SCAN_FRAME = 12,
	GC_SCAN_END = 13,
	GC_PREEMPTED = 14, // by the last EVENT_GO_SIGNAL
};

#define OFF_CPU_PREEMPTED 1
#define OFF_CPU_FAULT 2

#define ALLOCATION_UNIT 8
#define MAX_ALLOCATION_UNITS ((1U << 28) - 1)

// `lock` may be NO_INDEX. `stack` is a frame, plus one; or 0.
#define LOCK_AND_STACK(lock, stack) ((uint64_t)(stack) << 32 | (uint32_t)((lock) + 1))

enum lock_kind {
	LOCK_MUTEX = 0,
	LOCK_RWLOCK = 1,
	LOCK_SEMAPHORE = 2,
	// Only the waits for the rest can be seen.
	LOCK_LIBC = 3,
	LOCK_FUTEX = 4,
	LOCK_GO_MUTEX = 5,
	LOCK_GO_RWMUTEX = 6,
	LOCK_GO_SEMAPHORE = 7,
	LOCK_CHANNEL = 8,
	LOCK_CONDITION = 9,
	LOCK_JOIN = 10,
	LOCK_BARRIER = 11,
	LOCK_SELECT = 12,
	LOCK_IDLE = 13,
	LOCK_KIND_COUNT,
};

#define FIRST_IDLE_LOCK LOCK_CONDITION

enum lock_step {
	LOCK_ACQUIRED = 0,
	LOCK_FAILED = 1,
	LOCK_RELEASED = 2,
	LOCK_WAKES = 3,
	LOCK_GO_WAITS = 4,
	LOCK_GO_WAITED = 5, // it names no lock, and nor does LOCK_GO_UNPARKED
	LOCK_GO_PARKS = 6,
	LOCK_GO_UNPARKED = 7,
	LOCK_STEP_MASK = 15,
	LOCK_STEP_SHARED = 16,
	LOCK_STEP_TRIED = 32,
	LOCK_STEP_WAS_HELD = 64,
	LOCK_STEP_AGAIN = 128, // a goroutine that was woken has lost the lock to another, and waits once more
};

enum kernel_kind {
	KERNEL_NONE = 0,
	KERNEL_PERF = 1,
	KERNEL_BPF = 2,
	KERNEL_KIND_COUNT,
};

enum trace_feature {
	FEATURE_CGO = 1,
	FEATURE_SCHED = 2,
	FEATURE_LOCKS = 4,
	FEATURE_COUNT = 8,
	FEATURE_BUDGET = 16,
	FEATURE_UNDER = 32,
	FEATURE_ARGUMENTS = 64,
	FEATURE_MARKERS = 128,
	FEATURE_WHEN = 256,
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
};

struct trace_end {
	uint64_t duration_ns, events, calls, lost_events;
	uint64_t failed;                        // some process could not be restored
	uint64_t probe_cost_ps, probe_error_ps; // better figures than the start's, unless 0
};

// One that was there before the recording began. NO_INDEX stands for what is unknown.
struct trace_goroutine {
	uint64_t id;
	uint32_t process, function, creator;
	uint32_t state, reason; // GOROUTINE_DEAD if it may have ended since
	struct cursor labels;   // a key and a value, each with a NUL after it, and so on
	uint64_t time_ns;       // when it was seen
};

// Neither of the last two means that it is not known.
enum function_flag {
	FUNCTION_IS_ROOT = 1,
	FUNCTION_IS_TRACED = 2,
	FUNCTION_IS_UNTRACED = 4,
};

enum demotion {
	DEMOTED_NOT = 0,
	DEMOTED_TO_COUNTED = 1,
	DEMOTED_TO_UNPATCHED = 2,
};

struct trace_demotion {
	uint64_t time_ns;
	uint32_t process, function, to;
};

enum parameter_role {
	ROLE_ARGUMENT = 0,
	ROLE_RESULT = 1,
	ROLE_MARKER_ARGUMENT = 2,
	PARAMETER_ROLE_COUNT,
};

struct trace_parameter {
	const char *name;     // "" if it has none
	uint32_t enumeration; // its number plus one, or 0
	uint8_t type, size;   // enum value_type; bytes
	uint8_t word;         // of its event's
};
