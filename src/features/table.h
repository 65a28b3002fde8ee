// The one table of features, and of the numbers that they own in a trace.
//
// The numbers are permanent, and share their ranges with those in trace/format.h: add, but never reuse or change.
// docs/trace-format.md describes each.
#pragma once

#include "base/feature.h"

// A feature may use those before it.
#define FEATURE_TABLE(ROW)                                                                                             \
	ROW(VALUES, values)                                                                                            \
	ROW(PYTHON, python)                                                                                            \
	ROW(LOCKS, locks)                                                                                              \
	ROW(SCHED, sched) ROW(GO, go) ROW(INLINED, inlined) ROW(SAMPLES, samples) ROW(WHY, why) ROW(WATCH, watch)

// A feature's place in FEATURES, and in every array of features' states.
enum feature_id {
#define FEATURE_ID(ID, name) FEATURE_##ID,
	FEATURE_TABLE(FEATURE_ID)
#undef FEATURE_ID
};

enum feature_event_kind {
	// These carry a value.
	EVENT_GC = 30,        // the detail is an enum gc_step
	EVENT_LOCK = 33,      // the detail is an enum lock_step, and the value an OBJECT_AND_STACK
	EVENT_ALLOCATED = 35, // the address of a block from the heap; the detail is its size in units
	EVENT_CHANNEL = 36,   // what the system call that has just ended used; see features/sched/format.h
	EVENT_HOLDER = 38,    // the tid of the thread that has the lock in the detail
	// These carry more bytes after their value.
	// A request to preempt. 0; then the functions that it interrupted, innermost first, each plus one.
	EVENT_GO_SIGNAL = 66,
	EVENT_STATIC_PROBE = 72, // the detail is the probe, and the rest is as for EVENT_ENTER_WITH
};

enum feature_record_type {
	RECORD_LOCK = 15,
	RECORD_LOCK_NAME = 16,
	RECORD_ENUMERATOR = 19,
	RECORD_PARAMETER = 20,
	RECORD_STATIC_PROBE = 21,
};

// What was asked for, in a trace's start record.
enum feature_recorded {
	RECORDED_CGO = 1,
	RECORDED_LOCKS = 4,
	RECORDED_ARGUMENTS = 64,
	RECORDED_STATIC_PROBES = 128,
	RECORDED_WHEN = 256,
	// Of locks, only futex calls. A system call that did not sleep may be left out, and any may lack its stack.
	RECORDED_ONLY_WAITS = 512,
	RECORDED_CHANNELS = 1024,
	RECORDED_SOME_CHANNELS = 2048, // only of the system calls that have stacks
};
